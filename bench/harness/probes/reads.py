"""Pinned reads, against peers that read the same store's plain view. The files are in the page cache."""

import json
import subprocess
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import zarr

import zarrjournal
from harness import ours, peers
from harness.probes import Setting, check, versus
from harness.processes import Stopwatch, go_client, new_store
from harness.trial import Trial
from harness.verdicts import Verdict
from harness.workloads import ARRAY, Region, Shape

_WINDOWS, _SIDE = 100, 16


def reads(setting: Setting) -> Iterator[Verdict]:
    for name in ("tiles", "shards"):
        with new_store() as path:
            trial = Trial(*setting.workload(name), path)
            ours.buffered(trial)
            with zarrjournal.open(path, version="latest") as pinned:
                yield from _compare(setting, name, trial, pinned)


def _compare(setting: Setting, name: str, trial: Trial, pinned: zarrjournal.JournalStore) -> Iterator[Verdict]:
    tensors, cells = peers.open_tensorstore(trial.path), trial.source.load()
    readers: list[Callable[[Region], object]] = [
        lambda region: tensors[region].read().result(),
        zarr.open_array(trial.path, path=ARRAY, mode="r").__getitem__,
        zarr.open_array(pinned, path=ARRAY, mode="r").__getitem__,
        pinned.array(ARRAY).__getitem__,
    ]
    whole = tuple(slice(0, n) for n in cells.shape)
    for kind, regions in (("whole", [whole]), (f"{_WINDOWS} small windows", _windows(cells.shape))):
        go, tensorstore, plain, through_zarr, direct = setting.medians(
            partial(_time_go, trial, regions), *(partial(_time, read, cells, regions) for read in readers)
        )
        for who, spent, peer, target in (
            ("Go against TensorStore", go, tensorstore, 1),
            ("zarr-python on our store against the plain one", through_zarr, plain, 0.9),
            ("store.array against zarr-python", direct, plain, 0.9),
        ):
            what = f"Speed of pinned reads, {name}, {kind}: {who}"
            yield Verdict(what, peer / spent, at_least=target, detail=versus(spent, peer))


def _windows(shape: Shape) -> list[Region]:
    corners = np.random.default_rng(0).integers([max(1, n - _SIDE) for n in shape], size=(_WINDOWS, len(shape)))
    return [tuple(slice(a, min(a + _SIDE, n)) for a, n in zip(c, shape, strict=True)) for c in corners.tolist()]


def _time(read: Callable[[Region], object], cells: np.ndarray, regions: list[Region]) -> float:
    clock = Stopwatch()
    blocks = [read(region) for region in regions]
    spent = clock()
    for block, region in zip(blocks, regions, strict=True):
        check(block, cells[region])
    return spent


def _time_go(trial: Trial, regions: list[Region]) -> float:
    boxes = [{"start": [s.start for s in r], "count": [s.stop - s.start for s in r]} for r in regions]
    task = {"store": trial.path, "source": trial.source.file, "reads": boxes}
    return float(subprocess.check_output([go_client()], input=json.dumps(task), text=True))
