#!/usr/bin/env python3
"""Time zarrjournal beside its peers, check every cell, and print and draw the results.

Run `make build` first, and install the package's `bench` extra. Stores are made in $TMPDIR.
Each result is saved as soon as it is known, and Ctrl-C reports those so far. See bench/README.md.
"""

import argparse
import math
import sys
import traceback
from contextlib import closing, suppress
from dataclasses import asdict

from harness import record, workloads
from harness.contenders import STAGES, Contender, contenders
from harness.graphs import Cluster
from harness.measure import Referee, Result
from harness.processes import Stopwatch
from harness.standings import Standings, caption

GROUPS = {"reference": workloads.REFERENCE, "further": workloads.FURTHER}


def parse_options(field: dict[str, Contender]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = [*workloads.WORKLOADS, *GROUPS]
    parser.add_argument("workloads", nargs="*", choices=names, metavar="WORKLOAD", help=", ".join(names))
    names = [*field, *STAGES, "ours", "peer"]
    parser.add_argument("--only", nargs="+", choices=names, default=STAGES, metavar="NAME", help=", ".join(names))
    parser.add_argument("--skip", nargs="+", choices=names, default=(), metavar="NAME", help="leave these out")
    parser.add_argument("--give-up", type=float, default=6, help="the seconds that the least patient peers get")
    parser.add_argument("--budget", type=float, default=5, help="seconds to spend on repeats of a result; 0 for none")
    parser.add_argument("--minutes", type=float, default=math.inf, help="begin no measurement after this long")
    record.add_options(parser)
    return parser.parse_args()


def plan(options: argparse.Namespace, field: dict[str, Contender], stage: str) -> list[tuple[str, str]]:
    def among(name: str, choices: list[str]) -> bool:
        return not {name, field[name].stage, field[name].side}.isdisjoint(choices)

    chosen = [name for choice in options.workloads or GROUPS for name in GROUPS.get(choice, [choice])]
    return [
        (workload, name)
        for workload in chosen
        for name, contender in field.items()
        if contender.stage == stage and among(name, options.only) and not among(name, options.skip)
        if contender.has_v2 or not workloads.WORKLOADS[workload].v2_blosc
    ]


def run(options: argparse.Namespace, field: dict[str, Contender], cluster: Cluster, saved: record.Record) -> None:
    clock, referee = Stopwatch(), Referee(options.give_up, options.budget)
    with workloads.sources() as sources:
        for stage in STAGES:
            with closing(cluster):
                for workload, name in plan(options, field, stage):
                    if clock() > 60 * options.minutes:
                        return
                    work = workloads.WORKLOADS[workload].shrunk(options.scale)
                    try:
                        result = referee.measure(field[name], work, sources.of(work))
                    except Exception as error:
                        traceback.print_exc()
                        result = Result(0, error=type(error).__name__)
                    saved.save(f"{workload}/{name}", asdict(result))
                    times = f"acked {caption(result, 'acked'):16} done {caption(result)}"
                    print(f"[{clock():3.0f} s] {workload:10} {name:16} {times}", file=sys.stderr)


def main() -> None:
    from harness import chart  # here, as every writer process imports this file

    cluster = Cluster()
    field = contenders(cluster)
    options = parse_options(field)
    saved = record.Record("compare", options.scale)
    if not options.report:
        with suppress(KeyboardInterrupt):
            run(options, field, cluster, saved)
    standings = Standings(field, {key: Result(**value) for key, value in saved.values().items()})
    print(standings.markdown(), saved.provenance(), sep="\n\n")
    picture = record.output("docs/images/bench.svg", options.scale)
    chart.draw(standings, picture)
    print(f"Saved in {saved.file} and {picture}", file=sys.stderr)
    for key, result in standings.results.items():
        if result.error or (result.lost and field[key.partition("/")[2]].side == "ours"):
            sys.exit(f"{key}: {caption(result)}")


if __name__ == "__main__":
    main()
