"""Pinned reads, against peers that read the same store's plain view. The files are in the page cache."""

import json
import subprocess
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import zarr

import zarrjournal
from harness import ours, peers
from harness.probes import Setting, check, versus
from harness.processes import Stopwatch, go_client, new_store
from harness.trial import Trial
from harness.verdicts import Verdict
from harness.workloads import ARRAY, Region

_WINDOWS, _SIDE = 100, 16


def reads(setting: Setting) -> Iterator[Verdict]:
    for name in ("tiles", "shards", "timesteps"):
        with new_store() as path:
            trial = Trial(*setting.workload(name), path)
            ours.buffered(trial)
            yield from _compare(setting, name, trial)


def _compare(setting: Setting, name: str, trial: Trial) -> Iterator[Verdict]:
    tensors, cells = peers.open_tensorstore(trial.path), trial.source.load()
    shape, plain_array = cells.shape, zarr.open_array(trial.path, path=ARRAY, mode="r")

    def time_pinned(array_of: Callable[[zarrjournal.JournalStore], Any], regions: list[Region]) -> float:
        with zarrjournal.open(trial.path, version="latest") as pinned:  # with nothing in its cache
            return _time(array_of(pinned).__getitem__, cells, regions)

    kinds = {
        "whole": ([tuple(slice(0, n) for n in shape)], 1),
        f"{_WINDOWS} small windows": (_windows(shape, [_SIDE] * len(shape)), 1),
        f"{_WINDOWS} small windows in a corner": (_windows([n // 8 for n in shape], [_SIDE] * len(shape)), 2),
    }
    if name == "timesteps":
        kinds = {f"{_WINDOWS} time series": (_windows(shape, [shape[0], 1, 1]), 1)}
    for kind, (regions, goal) in kinds.items():
        go, tensorstore, plain, through_zarr, direct = setting.medians(
            partial(_time_go, trial, regions),
            partial(_time, lambda region: tensors[region].read().result(), cells, regions),
            partial(_time, plain_array.__getitem__, cells, regions),
            partial(time_pinned, lambda store: zarr.open_array(store, path=ARRAY, mode="r"), regions),
            partial(time_pinned, lambda store: store.array(ARRAY), regions),
        )
        for who, spent, peer, target in (
            ("Go against TensorStore", go, tensorstore, goal),
            ("store.array against TensorStore", direct, tensorstore, goal),
            ("zarr-python on our store against the plain one", through_zarr, plain, 1),
        ):
            what = f"Speed of pinned reads, {name}, {kind}: {who}"
            yield Verdict(what, peer / spent, at_least=target, detail=versus(spent, peer))


def _windows(within: Sequence[int], sides: Sequence[int]) -> list[Region]:
    room = [max(1, n - side) for n, side in zip(within, sides, strict=True)]
    corners = np.random.default_rng(0).integers(room, size=(_WINDOWS, len(room))).tolist()
    return [tuple(slice(a, min(a + side, n)) for a, side, n in zip(c, sides, within, strict=True)) for c in corners]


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
