"""How costs follow size: from a new store to a million chunks."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import zarr

import zarrjournal
from harness import ours
from harness.probes import Setting, check, versus
from harness.processes import Stopwatch, journald, new_store, race, seconds
from harness.trial import Trial
from harness.verdicts import Figure, Verdict
from harness.workloads import ARRAY, REFERENCE, Source, Workload

_SIDE = 8  # of the chunks where only their number matters


def tenfold(setting: Setting) -> Iterator[Verdict]:
    for name in REFERENCE:
        work, source = setting.workload(name)
        peaks: list[float] = []
        (small,) = setting.medians(partial(_time_buffered, work, source))
        (spent,) = setting.medians(partial(_time_tenfold, work, source, peaks))
        peak = Figure.exactly(max(peaks))
        yield Verdict(f"Time at ten times the size, {name}", spent / small, at_most=12, detail=versus(spent, small))
        yield Verdict(f"journald's peak memory then, {name}", peak, at_most=512, unit=" MiB")


def _time_tenfold(work: Workload, source: Source, peaks: list[float]) -> float:
    with new_store() as path:
        large = replace(work, shape=(10 * work.shape[0], *work.shape[1:]))
        large.create(path)
        with journald(path) as owner:
            clock = ours.python_writers(Trial(large, source, path), buffered=True).clock
            owner.store.compact()
            spent = clock()
            peaks.append(owner.peak_mib())
        # Reading all of it would take longer than writing it.
        check(zarr.open_array(path, path=ARRAY, mode="r")[-work.shape[0] :], source.load())
    return spent


def _time_buffered(work: Workload, source: Source) -> float:
    with new_store() as path:
        done = ours.buffered(Trial(work, source, path)).done
    assert done is not None
    return done


def million(setting: Setting) -> Iterator[Verdict]:
    grids = (1000 // setting.scale, 1000 // setting.scale), (25, 40)
    with ExitStack() as stack:
        commits = []
        for grid in grids:
            path = stack.enter_context(new_store())
            _link_chunks(path, *grid)
            store = stack.enter_context(journald(path)).store
            commits.append(partial(_commit_chunk, store, grid, np.random.default_rng(0)))
        os.sync()
        for commit in commits:
            commit()  # the first may finish the adoption
        large, small = replace(setting, runs=3 * setting.runs).medians(*commits)
    what = "Time of a one-chunk commit to {:,} chunks against {:,}".format(*map(math.prod, grids))
    yield Verdict(what, large / small, at_most=3, detail=versus(large, small))


def _link_chunks(path: str, rows: int, columns: int) -> None:
    """Make a full store of ones. A row's chunks are links to one file, which is far quicker than writing them."""
    Workload((rows * _SIDE, columns * _SIDE), (_SIDE, _SIDE), (), "uint8").create(path)
    zarr.open_array(path, path=ARRAY, mode="r+")[:_SIDE, :_SIDE] = np.uint8(1)
    content = Path(path, ARRAY, "c/0/0").read_bytes()
    for row in range(rows):
        first = Path(path, ARRAY, f"c/{row}/0")
        first.parent.mkdir(exist_ok=True)
        first.write_bytes(content)
        for column in range(1, columns):
            os.link(first, f"{path}/{ARRAY}/c/{row}/{column}")


def _commit_chunk(store: zarrjournal.JournalStore, grid: tuple[int, int], random: np.random.Generator) -> float:
    region = tuple(slice(at * _SIDE, (at + 1) * _SIDE) for at in random.integers(grid).tolist())
    array, block = store.array(ARRAY), random.integers(256, size=(_SIDE, _SIDE), dtype="uint8")
    clock = Stopwatch()
    array[region] = block
    store.compact()
    spent = clock()
    check(zarr.open_array(store.location, path=ARRAY, mode="r")[region], block)
    return spent


def cold(setting: Setting) -> Iterator[Verdict]:
    def once() -> float:
        with new_store() as path:
            return float(race([partial(_newcomer, path)]).answers[0])

    (spent,) = setting.medians(once)
    yield Verdict(
        "Starting journald, creating an array and a first write, after imports", spent, at_most=0.3, unit=" s"
    )


def _newcomer(path: str) -> Callable[[], float]:
    def first_write() -> float:
        clock = Stopwatch()
        store = zarrjournal.open(path)
        zarr.create_array(store, name=ARRAY, shape=(100, 100), chunks=(32, 32), dtype="f4")[:10] = np.float32(1)
        spent = clock()
        store.detach()  # which ends the journald
        check(zarr.open_array(path, path=ARRAY, mode="r")[:10], np.ones((10, 100)))
        return spent

    return first_write


def missing(setting: Setting) -> Iterator[Verdict]:
    rows, columns = 400 // setting.scale, 250 // setting.scale
    work = Workload((rows * _SIDE, columns * _SIDE), (_SIDE, _SIDE), (13, 101), "uint8")
    holes = np.ones(work.shape, bool)
    with new_store() as path:
        work.create(path)
        with journald(path) as owner:
            array = owner.store.array(ARRAY)
            with array.buffered() as pipeline:
                for region in itertools.compress(work.regions(), itertools.cycle([False] + [True] * 96)):
                    pipeline[region], holes[region] = 1, False
            for when in ("with the writes waiting", "after their compaction"):
                (spent,) = setting.medians(partial(seconds, array.missing))
                found = np.zeros_like(holes)
                for hole in array.missing():
                    found[hole] = True
                check(found, holes)
                yield Verdict(f"missing() on {rows * columns:,} chunks, {when}", spent, at_most=1, unit=" s")
                owner.store.compact()
