"""One contender's attempt at one workload."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.processes import PATIENCE
from harness.workloads import Source, Workload, cut


@dataclass(frozen=True)
class Trial:
    work: Workload
    source: Source
    path: str
    writers: int = 4
    limit: float = PATIENCE

    def share(self, writer: int) -> Callable[[Any], None]:
        """Return what writes a writer's blocks to a target. Blocks are dealt to the writers in turn."""
        cells, regions = self.source.load(), self.work.regions()[writer :: self.writers]

        def write_to(target: Any) -> None:
            for region in regions:
                target[region] = cut(cells, region)

        return write_to


@dataclass(frozen=True)
class Times:
    acked: float  # until the last writer is free
    done: float | None  # until the store is complete; None if that took more than the limit
