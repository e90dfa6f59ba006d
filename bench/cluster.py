#!/usr/bin/env python3
"""Measure what matters past one machine, and check every cell. Linux only.

owner:    the bytes and CPU time of each step, with a spooled job for each writer and a compaction in parts.
requests: the requests to S3, beside TensorStore's and for spools.
time:     the time on S3, beside TensorStore's.

Run `make build` first and, for S3, scripts/install-test-servers.
"""

import argparse
import os
import re
import resource
import statistics
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore
import zarr
from harness import s3, workloads
from harness.processes import journald, new_store, race
from harness.trial import Trial
from harness.workloads import ARRAY

import zarrjournal
import zarrjournal_bin

PARTS = 4
# The owner's work follows the number of pieces and chunks, not their size. This has those of 16 GiB of timesteps.
WORKLOADS = workloads.WORKLOADS | {"pieces": workloads.Workload((4096, 64, 64), (64, 8, 8), (1, 64, 64), "float32")}
MEASURES = ("owner", "requests", "time")


def command(name: str, *arguments: str) -> None:
    subprocess.run([zarrjournal_bin.find(name), *arguments], check=True, stdout=subprocess.DEVNULL)


def writer(way: str, trial: Trial, number: int, environment: dict[str, str]) -> Callable[[], float]:
    """Set up one writer. Its work returns the CPU time that it took, its spooler's included."""
    os.environ.update(environment)
    write_to = trial.share(number)
    if way.startswith("TensorStore"):
        target = s3.open_tensorstore(trial.path.rpartition("/")[2])
    else:
        store = zarrjournal.open(trial.path, start=False, compact=False, spool=way == "spools")
        job = store.job("task") if way == "spools" else None
        target = (store if job is None else job).array(ARRAY)

    def write() -> float:
        before = cpu_seconds()
        if way == "TensorStore, a transaction per writer":
            with tensorstore.Transaction() as transaction:
                write_to(target.with_transaction(transaction))
        elif way == "journald, buffered":
            with target.buffered() as pipeline:
                write_to(pipeline)
        else:
            write_to(target)
        if way == "spools" and job is not None:
            job.commit()
            store.close()
        return cpu_seconds() - before

    return write


def writers(way: str, trial: Trial) -> Any:
    return race(partial(writer, way, trial, number, dict(os.environ)) for number in range(trial.writers))


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def check(store: Any, trial: Trial) -> None:
    np.testing.assert_array_equal(zarr.open_array(store, path=ARRAY, mode="r")[...], trial.source.load())


def run_parts(path: str) -> None:
    for part in range(PARTS):
        command("compact", "run", path, f"--part={part}/{PARTS}")


def measure_owner(trial: Trial) -> None:
    trial.work.create(trial.path)
    gib = trial.work.nbytes / 2**30
    with journald(trial.path) as owner:
        writing = sum(writers("spools", trial).answers)
        command("compact", "plan", trial.path)
        before = cpu_seconds()
        run_parts(trial.path)
        merging = cpu_seconds() - before
        command("compact", "commit", trial.path)
        moved = sum(map(int, re.findall(r"[rw]char: (\d+)", Path(f"/proc/{owner.pid}/io").read_text())))
        ticks = Path(f"/proc/{owner.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    check(trial.path, trial)
    owning = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    print(
        f"  the owner read and wrote {moved:,} bytes, {moved / trial.work.nbytes:.2%} of the array, in {owning} CPU s"
    )
    print(f"  CPU s a GiB: {writing / gib:.1f} to spool, {merging / gib:.1f} to merge")


@contextmanager
def on_s3(work: workloads.Workload, source: workloads.Source) -> Iterator[Trial]:
    name = f"{uuid.uuid4().hex}.zarr"
    work.create(s3.plain_store(name))
    trial = Trial(work, source, f"s3://{s3.BUCKET}/{name}")
    yield trial
    check(s3.plain_store(name), trial)


def fill(way: str, trial: Trial) -> float:
    """Return the seconds until the plain store is complete."""
    if way.startswith("TensorStore"):
        return float(writers(way, trial).seconds)
    with journald(trial.path) as owner:
        finish = writers(way, trial)
        owner.store.compact()
        return float(finish.clock())


def count_spools(trial: Trial) -> None:
    command("compact", trial.path)
    steps: dict[str, Callable[[], object]] = {
        "write": partial(writers, "spools", trial),
        "plan": partial(command, "compact", "plan", trial.path),
        "run": partial(run_parts, trial.path),
        "commit": partial(command, "compact", "commit", trial.path),
    }
    for name, step in steps.items():
        with s3.counted() as methods:
            step()
        print(f"  spools, {name}: {s3.tally(methods)} requests")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measures", nargs="*", choices=MEASURES)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["timesteps", "tiles"])
    parser.add_argument("--repeats", type=int, default=3, help="of each time; the median is printed")
    parser.add_argument("--durable", action="store_true", help="also make each write durable, which is slow for peers")
    options = parser.parse_args()
    measures = set(options.measures or MEASURES)
    ways = ["journald, buffered", "TensorStore, a transaction per writer"]
    if options.durable:
        ways += ["journald, each write durable", "TensorStore, each write durable"]

    with ExitStack() as stack:
        sources = stack.enter_context(workloads.sources())
        os.environ["XDG_STATE_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        if measures != {"owner"}:
            stack.enter_context(s3.server())
        for name in options.workloads:
            work = WORKLOADS[name]
            source = sources.of(work)
            print(f"{name}: {work.nbytes >> 20} MiB in {len(work.regions())} writes", flush=True)
            if "owner" in measures:
                with new_store() as path:
                    measure_owner(Trial(work, source, path))
            if "requests" in measures:
                for way in ways:
                    with on_s3(work, source) as trial, s3.counted() as methods:
                        fill(way, trial)
                    print(f"  {way}: {s3.tally(methods)} requests", flush=True)
                with on_s3(work, source) as trial:
                    count_spools(trial)
            for way in ways if "time" in measures else ():
                times = []
                for _ in range(options.repeats):
                    with on_s3(work, source) as trial:
                        times.append(fill(way, trial))
                print(f"  {way}: {statistics.median(times):.2f} s", flush=True)


if __name__ == "__main__":
    main()
