"""Ordinary work by one process, with the same code on a journal store, a plain store and Icechunk.

python bench/everyday.py [CASE ...] [--bucket] [--runs 3]

Each clock runs from opening the store until it is closed, and so includes starting journald and compacting.
"""

import argparse
import functools
import os
import statistics
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import icechunk
import zarr
from harness import s3
from harness.chores import IN_BUCKET, IN_FOLDER, Chore
from harness.verdicts import HEADINGS, Figure, Verdict, geometric_mean, table

import zarrjournal

REQUEST_DELAY = 0.03
# A contender is not run again once it has taken this many seconds.
BUDGET = 5

type Opener = Callable[[str], AbstractContextManager[Any]]


def in_bucket(location: str) -> str | None:
    """Return the name of a store in the bucket, or None for a folder."""
    return location.rpartition("/")[2] if location.startswith("s3://") else None


@contextmanager
def committed(location: str) -> Iterator[Any]:
    if name := in_bucket(location):
        access: dict[str, Any] = {"endpoint_url": os.environ["AWS_ENDPOINT_URL"], "region": os.environ["AWS_REGION"]}
        storage = icechunk.s3_storage(
            bucket=s3.BUCKET, prefix=name, from_env=True, allow_http=True, force_path_style=True, **access
        )
    else:
        storage = icechunk.local_filesystem_storage(location)
    session = icechunk.Repository.open_or_create(storage).writable_session("main")
    yield session.store
    session.commit("done")


def seconds(chore: Chore, openers: dict[str, Opener], root: str, runs: int) -> dict[str, float]:
    """Return each contender's median. They take turns, so that a slow spell of the machine hits all."""
    work, times = chore.prepare(), {name: list[float]() for name in openers}
    for _ in range(runs):
        for name, opener in openers.items():
            if sum(times[name]) < BUDGET:
                location, start = f"{root}/{uuid.uuid4().hex}.zarr", time.perf_counter()
                work(functools.partial(opener, location))
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(spent) for name, spent in times.items()}


def verdicts(chores: dict[str, Chore], root: str, runs: int) -> Iterator[Verdict]:
    ratios = []
    for name, chore in chores.items():
        peers: dict[str, Opener] = {} if in_bucket(root) else {"zarr-python": zarr.storage.LocalStore}
        if chore.zarr_format == 3:
            peers["Icechunk"] = committed
        spent = seconds(chore, {"zarrjournal": zarrjournal.open} | peers, root, runs)
        ratios.append(Figure.exactly(min(spent[peer] for peer in peers) / spent["zarrjournal"]))
        detail = ", ".join(f"{who} {time:.2f} s" for who, time in spent.items())
        yield Verdict(f"`{name}`", ratios[-1], at_least=chore.target, detail=detail)
    if not in_bucket(root):
        yield Verdict("The geometric mean", geometric_mean(ratios), at_least=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--bucket", action="store_true", help="in a bucket that delays each request by 30 ms")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    known = IN_BUCKET if options.bucket else IN_FOLDER
    warnings.simplefilter("ignore")
    icechunk.set_logs_filter("error")
    with ExitStack() as stack:
        if options.bucket:
            stack.enter_context(s3.server())
            stack.enter_context(s3.counted(REQUEST_DELAY))
        root = f"s3://{s3.BUCKET}" if options.bucket else stack.enter_context(tempfile.TemporaryDirectory())
        chosen = {name: known[name] for name in options.cases or known}
        print(table(HEADINGS, [verdict.row() for verdict in verdicts(chosen, root, options.runs)]))


if __name__ == "__main__":
    main()
