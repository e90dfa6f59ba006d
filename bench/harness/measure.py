"""Repeating a trial, and checking what it wrote."""

import hashlib
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.contenders import Contender
from harness.processes import new_store
from harness.trial import Times, Trial
from harness.workloads import ARRAY, Source, Workload


@dataclass(frozen=True)
class Result:
    """Medians. A time is None if it was more than the limit."""

    limit: float
    acked: float | None = None
    done: float | None = None
    lost: float = 0.0  # the share of cells that read back wrong, at worst
    stored: int = 0  # bytes
    times: tuple[float, ...] = ()  # until done, of each trial
    error: str = ""


class Referee:
    def __init__(self, give_up: float, budget: float) -> None:
        self._give_up, self._budget = give_up, budget
        self._losses: dict[tuple[Source, bytes], float] = {}

    def measure(self, contender: Contender, work: Workload, source: Source) -> Result:
        """Run once or, if that takes under half the budget, three to nine times."""
        limit = self._give_up * contender.patience
        acked, done, lost, stored, wanted = [], list[float](), 0.0, 0, 1
        while len(done) < wanted:
            with new_store() as path:
                try:
                    times: Times = contender.run(Trial(work, source, path, contender.writers, limit))
                except TimeoutError:
                    return Result(limit)
                if times.done is None:
                    return Result(limit, times.acked)
                lost = max(lost, self._loss(contender, source, path))
                stored = sum(file.stat().st_size for file in _files(path))
            acked.append(times.acked)
            done.append(times.done)
            if done[0] < self._budget / 2:
                wanted = min(9, max(3, int(self._budget / done[0])))
        return Result(limit, statistics.median(acked), statistics.median(done), lost, stored, tuple(done))

    def _loss(self, contender: Contender, source: Source, path: str) -> float:
        """Compare every cell, unless a store with the very same files has been compared."""
        digest = hashlib.sha256()
        for file in sorted(_files(path)):
            content = file.read_bytes()
            digest.update(f"{file.relative_to(path)}\0{len(content)}\0".encode())
            digest.update(content)
        key = source, digest.digest()
        if key not in self._losses:
            cells = source.load()
            self._losses[key] = int(np.count_nonzero(contender.read(path) != cells)) / cells.size
        return self._losses[key]


def _files(path: str) -> Iterator[Path]:
    """Yield a plain store's array, without the journal; or all of another format."""
    array = Path(path, ARRAY)
    return (file for file in (array if array.is_dir() else Path(path)).rglob("*") if file.is_file())
