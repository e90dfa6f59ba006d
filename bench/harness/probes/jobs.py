"""Jobs: many small ones on shared chunks, and the cost of writing in one."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import icechunk
import numpy as np
import zarr

import zarrjournal
from harness import graphs, ours
from harness.contenders import read_zarr
from harness.probes import Setting, check, versus
from harness.processes import Finish, Stopwatch, journald, new_store, race
from harness.trial import Trial
from harness.verdicts import Figure, Verdict
from harness.workloads import ARRAY, Source, Workload

_COMMITTERS, _SECONDS = 16, 3
# Each committer fills its own row, a cell to a commit, so all share each chunk.
_SHARED = Workload((_COMMITTERS, 1 << 16), (_COMMITTERS, 1 << 10), (1, 1), "uint8")

# Given a store and a row, it returns a function that tries to commit a column's cell, and says whether it did.
type Committer = Callable[[str, int], Callable[[int], bool]]


def committers(setting: Setting) -> Iterator[Verdict]:
    with new_store() as path:
        _SHARED.create(path)
        with journald(path) as owner:
            finish = _contend(_through_job, path, _SECONDS / setting.scale)
            owner.store.compact()
            rate = Figure.exactly(sum(finish.answers) / finish.clock())
        check(read_zarr(path), _expected(finish))
    with new_store() as path:
        graphs.create_icechunk(path, _SHARED.create)
        finish = _contend(_through_icechunk, path, _SECONDS / setting.scale)
        peer = Figure.exactly(sum(finish.answers) / finish.seconds)
        lost = np.count_nonzero(graphs.read_icechunk(path) != _expected(finish))
    detail = versus(rate, peer, "/s") + (
        f"; Icechunk lost {lost} of {sum(finish.answers)}, which count" if lost else ""
    )
    what = f"Commits per second of {_COMMITTERS} processes on shared chunks, against Icechunk"
    yield Verdict(what, rate / peer, at_least=10, detail=detail)


def _contend(committer: Committer, path: str, duration: float) -> Finish:
    return race(partial(_contender, committer, path, row, duration) for row in range(_COMMITTERS))


def _contender(committer: Committer, path: str, row: int, duration: float) -> Callable[[], int]:
    attempt = committer(path, row)

    def count_commits() -> int:
        clock, commits = Stopwatch(), 0
        while clock() < duration:
            commits += attempt(commits)
        return commits

    return count_commits


def _expected(finish: Finish) -> np.ndarray:
    return np.arange(_SHARED.shape[1]) < np.array(finish.answers)[:, None]


def _through_job(path: str, row: int) -> Callable[[int], bool]:
    store = zarrjournal.open(path, start=False, compact=False)

    def attempt(column: int) -> bool:
        with store.job(f"{row}-{column}") as job:
            job.array(ARRAY)[row, column] = 1
        return True

    return attempt


def _through_icechunk(path: str, row: int) -> Callable[[int], bool]:
    """A rebase keeps one side of a shared chunk, so the only correct retry is to write again."""
    repository = graphs.open_icechunk(path)

    def attempt(column: int) -> bool:
        session = repository.writable_session("main")
        zarr.open_array(session.store, path=ARRAY, mode="r+")[row, column] = np.uint8(1)
        with suppress(icechunk.ConflictError):
            session.commit(f"{row}-{column}")
            return True
        time.sleep(random.uniform(0, 0.4))  # or else the losers take the cores from the winner
        return False

    return attempt


def job(setting: Setting) -> Iterator[Verdict]:
    for name, buffered in (("tiles", True), ("rows", False)):
        timer = partial(_fill, *setting.workload(name), buffered)
        inside, outside = setting.medians(partial(timer, "job"), partial(timer, ""))
        what = f"Time in a job against outside, with commit and compaction, {name}, "
        what += "buffered" if buffered else "each write durable"
        yield Verdict(what, inside / outside, at_most=1.1, detail=versus(inside, outside))


def _fill(work: Workload, source: Source, buffered: bool, job: str) -> float:
    with new_store() as path:
        work.create(path)
        with journald(path) as owner:
            begun = owner.store.job(job) if job else None
            clock = ours.python_writers(Trial(work, source, path), buffered=buffered, job=job).clock
            if begun is not None:
                begun.commit()
            owner.store.compact()
            spent = clock()
        check(read_zarr(path), source.load())
    return spent
