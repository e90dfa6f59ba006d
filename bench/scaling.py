#!/usr/bin/env python3
"""Measure ingest, reads, growth and jobs, and print each result beside its target.

Run `make build` first, and install the package's `bench` extra. Stores are made in $TMPDIR.
Each result is saved as soon as it is known, and Ctrl-C reports those so far. See bench/README.md.
"""

import argparse
import sys
import traceback
from contextlib import suppress

from harness import record, workloads
from harness.probes import Setting, growth, ingest, jobs, reads
from harness.processes import Stopwatch
from harness.verdicts import HEADINGS, table

# The slowest come last.
PROBES = {
    "cold": growth.cold,
    "committers": jobs.committers,
    "ingest": ingest.ingest,
    "job": jobs.job,
    "reads": reads.reads,
    "missing": growth.missing,
    "tenfold": growth.tenfold,
    "million": growth.million,
}
FAILED = "**failed**"


def run(name: str, setting: Setting, saved: record.Record) -> None:
    clock, rows = Stopwatch(), []
    try:
        for verdict in PROBES[name](setting):
            rows.append(verdict.row())
            saved.save(name, rows)
            print(f"[{name} {clock():3.0f} s]", *rows[-1], sep="  ", file=sys.stderr)
    except Exception as error:
        traceback.print_exc()
        saved.save(name, [*rows, [name, "-", "", FAILED, type(error).__name__]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", choices=PROBES, metavar="NAME", help=", ".join(PROBES))
    parser.add_argument("--runs", type=int, default=3, help="the repeats that a median is taken of")
    record.add_options(parser)
    options = parser.parse_args()
    saved = record.Record("scaling", options.scale)
    if not options.report:
        with suppress(KeyboardInterrupt), workloads.sources() as sources:
            for name in options.names or PROBES:
                run(name, Setting(options.scale, options.runs, sources), saved)
    rows = [row for name in PROBES for row in saved.values().get(name, [])]
    print(table(HEADINGS, rows), saved.provenance(), sep="\n\n")
    print(f"Saved in {saved.file}", file=sys.stderr)
    sys.exit(any(FAILED in row for row in rows))


if __name__ == "__main__":
    main()
