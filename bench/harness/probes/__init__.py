"""The benchmarks of scaling.py. Each takes a Setting and yields verdicts."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness.verdicts import Figure
from harness.workloads import WORKLOADS, Source, Sources, Workload


@dataclass(frozen=True)
class Setting:
    scale: int
    runs: int
    sources: Sources

    def workload(self, name: str) -> tuple[Workload, Source]:
        work = WORKLOADS[name].shrunk(self.scale)
        return work, self.sources.of(work)

    def medians(self, *timers: Callable[[], float]) -> list[Figure]:
        """Run the timers in turns, so that a change in the machine's speed meets them all."""
        rounds = [[timer() for timer in timers] for _ in range(self.runs)]
        return [Figure.exactly(statistics.median(times)) for times in zip(*rounds, strict=True)]


def versus(first: Figure, second: Figure, unit: str = " s") -> str:
    return f"{first.show(unit)} against {second.show(unit)}"


def check(cells: object, expected: object) -> None:
    if not np.array_equal(np.asarray(cells), np.asarray(expected)):
        raise AssertionError("cells read back wrong")
