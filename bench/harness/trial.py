"""One contender's attempt at one workload."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.processes import PATIENCE
from harness.workloads import Source, Workload, cut


@dataclass(frozen=True)
class Trial:
    work: Workload
    source: Source
    path: str
    writers: int = 4
    limit: float = PATIENCE

    def write_share(self, writer: int, cells: np.ndarray, target: Any) -> None:
        """Blocks are dealt to the writers in turn."""
        for region in self.work.regions()[writer :: self.writers]:
            target[region] = cut(cells, region)


@dataclass(frozen=True)
class Times:
    acked: float  # until the last writer is free
    done: float | None  # until the store is complete; None if that took more than the limit
