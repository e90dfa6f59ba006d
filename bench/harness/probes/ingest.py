"""The Go client's rate, against the disk's."""

import os
from collections.abc import Iterator
from functools import partial

import numpy as np

from harness import ours
from harness.probes import Setting, check, versus
from harness.processes import Stopwatch, journald, new_store
from harness.trial import Trial
from harness.verdicts import Figure, Verdict
from harness.workloads import ARRAY, Source, Workload


def ingest(setting: Setting) -> Iterator[Verdict]:
    work, source = setting.workload("timesteps")  # whose blocks are 1 MiB
    mib = Figure.exactly(work.nbytes / 2**20)
    disk, one, four = setting.medians(
        partial(_write_file, source.load()), partial(_ingest, work, source, 1), partial(_ingest, work, source, 4)
    )
    for who, spent in (("1 Go writer", one), ("4 Go writers", four)):
        what = f"Rate of pipelined 1 MiB writes from {who}, against one file written in order and then synced"
        yield Verdict(what, disk / spent, at_least=0.8, detail=versus(mib / spent, mib / disk, " MiB/s"))


def _write_file(blocks: np.ndarray) -> float:
    with new_store() as path, open(path, "wb") as file:
        clock = Stopwatch()
        for block in blocks:
            file.write(block.data)
        file.flush()
        os.fsync(file.fileno())
        return clock()


def _ingest(work: Workload, source: Source, writers: int) -> float:
    with new_store() as path:
        work.create(path)
        with journald(path) as owner:
            spent = ours.go_writers(Trial(work, source, path, writers), pipelined=True).seconds
            check(owner.store.array(ARRAY)[...], source.load())
            return spent
