"""Random work that mixes every kind of write and of upkeep. Every view of the store must agree with NumPy."""

import json
import os
import shutil
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import pytest
import xarray as xr
import zarr
from zarr.codecs import BloscCodec

import zarrjournal
import zarrjournal_bin

FIRST_SEED = int(os.environ.get("ZJ_SEED", "0"))
RUNS = 200 if os.environ.get("ZJ_SOAK") else 4
OPERATORS = {"add": np.add, "max": np.maximum, "min": np.minimum}
DIMENSIONS = ("time", "y", "x")


@dataclass(frozen=True)
class Model:
    """A group with an image "0", its levels, and a label and a note for each time. A hole holds NaN."""

    group: str
    labels: np.ndarray
    notes: np.ndarray
    cells: np.ndarray
    factor: tuple | None = None

    def arrays(self):
        arrays, cells = {"time": self.labels, "note": self.notes, "0": self.cells}, self.cells
        for level in ("1", "2") if self.factor else ():
            for axis, factor in enumerate(self.factor):
                cells = np.fmax.reduceat(cells, np.arange(0, cells.shape[axis], factor), axis)
            arrays[level] = cells
        return {f"{self.group}/{name}": cells for name, cells in arrays.items()}

    def check(self, open_array):
        for name, cells in self.arrays().items():
            got = open_array(name)[...]
            if not np.array_equal(got, cells, equal_nan=cells.dtype.kind == "f"):
                np.testing.assert_array_equal(got, cells, name)

    def check_plain(self, store):
        self.check(lambda name: zarr.open_array(store, path=name, mode="r"))

    def written(self, region, values, combine=None, where=True):
        cells = self.cells.copy()
        old = cells[region]
        new = np.where(np.isnan(old), values, OPERATORS[combine](old, values)) if combine else values
        cells[region] = np.where(where, new, old)
        return replace(self, cells=cells)

    def upserted(self, data):
        labels, first = np.unique(np.concatenate([data.time, self.labels]), return_index=True)
        notes, cells = np.concatenate([data.note, self.notes]), np.concatenate([data["0"], self.cells])
        return replace(self, labels=labels, notes=notes[first], cells=cells[first])


def mask_of(regions, shape):
    mask = np.zeros(shape, bool)
    for region in regions:
        mask[region] = True
    return mask


class Run:
    """Each change takes a store, and returns a function that makes the same change to a model."""

    def __init__(self, folder, seed):
        self.g = g = np.random.default_rng(seed)
        self.folder, self.path, self.done, self.names = folder, folder / "data.zarr", [], iter(range(1000))
        self.versions, self.tags, self.exits, self.edited = {}, {}, ExitStack(), False
        # Large chunks are cut into slices, kept as differences, and skip the log.
        self.is_large = seed % 2 == 1
        self.chunk = (int(g.choice([4, 8])), 96, 112) if self.is_large else tuple(g.integers(2, 5, 3).tolist())
        self.layout = ["zstd", "shards", "rectilinear", "blosc", "v2", "raw"][(seed + seed // 6) % 6]
        self.start()
        data = self.dataset(np.arange(100, 100 + 4 * self.chunk[0], 2), [n + n // 2 for n in self.chunk[1:]])
        options = {"encoding": self.encoding(), "zarr_format": 2 if self.layout == "v2" else 3}
        zarrjournal.to_zarr(data, self.store, "first", upsert_dim="time", **options)
        self.model = Model("first", data.time.values, data.note.values, data["0"].values)

    def encoding(self):
        t, y, x = self.chunk
        image = {
            "shards": {"chunks": (t, y // 2, x), "shards": (2 * t, y // 2 * 2, x)},
            "rectilinear": {"chunks": ([t - 1, t + 1, t], [y - 1, y // 2 + 1], x)},
            "blosc": {"compressors": [BloscCodec(cname="lz4", shuffle="shuffle")]},
            "raw": {"compressors": None},
        }.get(self.layout, {})
        return {"0": {"chunks": self.chunk} | image, "time": {"chunks": (t,)}, "note": {"chunks": (3,)}}

    def start(self):
        line = [zarrjournal_bin.find("journald"), self.path, "--json", "--compact-after=0", "--linger=0"]
        # With one core, one writer is a crowd, so its whole chunks are encoded as they arrive.
        cores = {"GOMAXPROCS": "1"} if self.is_large else {}
        self.owner = self.exits.enter_context(subprocess.Popen(line, stdout=subprocess.PIPE, env=os.environ | cores))
        self.exits.callback(self.owner.kill)
        self.url = json.loads(self.owner.stdout.readline())["url"]
        self.store = self.exits.enter_context(zarrjournal.open(self.path, start=False, compact=False))

    def pick(self, *choices):
        return choices[self.g.integers(len(choices))]

    def values(self, shape):
        return self.g.standard_normal(shape, "f4")

    def dataset(self, labels, sizes):
        notes = np.array([f"{label}: {self.g.integers(99)}" for label in labels], object)
        image = (DIMENSIONS, self.values((len(labels), *sizes)))
        return xr.Dataset({"0": image, "note": ("time", notes)}, {"time": labels})

    def span(self, axis, strides=(1,)):
        size, chunk = self.model.cells.shape[axis], self.chunk[axis]
        start = int(self.g.integers(size))
        aligned = slice(start - start % chunk, start - start % chunk + chunk)
        some = slice(start, start + int(self.g.integers(1, 2 * chunk)), self.pick(*strides))
        return self.pick(slice(None), aligned, some, slice(start, start + 1))

    def image(self, store):
        return store.array(f"{self.model.group}/0")

    def write(self, store, combine=None):
        region = tuple(self.span(axis, (1, 1, 2)) for axis in range(3))
        if self.g.random() < 0.3:
            region = (self.span(0), slice(None), slice(None))
        shape = self.model.cells[region].shape
        values, where = self.values(self.pick(shape, shape, ())), self.pick(None, None, self.g.random(shape) < 0.5)
        self.done.append(f"{region} {values.shape} {combine} masked={where is not None}")
        self.image(store).write(region, values, combine=combine, where=where)
        return lambda model: model.written(region, values, combine, True if where is None else where)

    def combine(self, store):
        return self.write(store, self.pick("add", *OPERATORS))

    def points(self, store):
        shape = self.model.cells.shape
        index = np.unravel_index(self.g.choice(np.prod(shape), min(np.prod(shape), 9), replace=False), shape)
        values, combine = self.values(len(index[0])), self.pick(None, "add")
        self.image(store).write(index, values, combine=combine)
        return lambda model: model.written(index, values, combine)

    def upsert(self, store):
        labels, count = self.model.labels, self.pick(1, 1, 3, self.chunk[0])
        around = np.arange(labels[0] - count - 2, labels[-1] + count + 3)
        chosen = self.pick(self.g.choice(around, count, replace=False), around[:count], around[-count:])
        data = self.dataset(chosen, self.model.cells.shape[1:])
        self.done.append(str(chosen))
        zarrjournal.to_zarr(data, store, self.model.group, upsert_dim="time")
        return lambda model: model.upserted(data)

    def append(self, store):
        data = self.dataset(self.model.labels[-1:] + 2, self.model.cells.shape[1:])
        zarrjournal.to_zarr(data, store, self.model.group, append_dim="time")
        return lambda model: model.upserted(data)

    def drop(self, store):
        axis = self.pick(0, 0, 0, 1, 2)
        span = self.span(axis)
        if np.delete(self.model.cells, span, axis).size == 0:
            span = slice(0, 0)
        self.done.append(f"{axis} {span}")
        store.drop(DIMENSIONS[axis], slice(span.start, span.stop), self.model.group)
        rows = span if axis == 0 else slice(0, 0)
        return lambda m: replace(
            m, cells=np.delete(m.cells, span, axis), labels=np.delete(m.labels, rows), notes=np.delete(m.notes, rows)
        )

    def resize(self, store):
        shape = (len(self.model.labels), *(int(self.g.integers(n // 2 + 1, 2 * n + 1)) for n in self.chunk[1:]))
        self.done.append(str(shape))
        zarr.open_array(store, path=f"{self.model.group}/0").resize(shape)
        cells, common = np.full(shape, np.nan, "f4"), tuple(map(slice, np.minimum(shape, self.model.cells.shape)))
        cells[common] = self.model.cells[common]
        return lambda model: replace(model, cells=cells)

    def move(self, store):
        group = self.pick(*(name for name in ("first", "second", "deep/third") if name != self.model.group))
        store.move(self.model.group, group)
        return lambda model: replace(model, group=group)

    def move_and_back(self, store):
        path = f"{self.model.group}/{'note' if self.model.factor else '0'}"
        store.move(path, "aside")
        store.move("aside", path)
        return lambda model: model

    def recreate(self, store):
        old = zarr.open_array(store, path=f"{self.model.group}/0")
        options = {"dimension_names": DIMENSIONS} if old.metadata.zarr_format == 3 else {}
        options |= {"attributes": old.attrs.asdict(), "zarr_format": old.metadata.zarr_format, "overwrite": True}
        zarr.create_array(
            store, name=old.path, shape=old.shape, chunks=self.chunk, dtype="f4", fill_value=np.nan, **options
        )
        return lambda model: replace(model, cells=np.full_like(model.cells, np.nan), factor=None)

    def pyramid(self, store):
        factor = self.pick((1, 2, 2), (2, 2, 3))
        store.pyramid(f"{self.model.group}/0", 2, factor, "max")
        return lambda model: replace(model, factor=factor)

    def do(self, step, *arguments):
        self.done.append(step.__name__)
        return step(*arguments)

    def change(self, store=None, among=None):
        usual = (self.write, self.combine, self.upsert, self.drop, self.resize, self.move) * 3
        among = among or (
            *usual,
            self.pyramid,
            self.pyramid,
            self.points,
            self.append,
            self.move_and_back,
            self.recreate,
        )
        self.model = self.do(self.pick(*among), store or self.store)(self.model)

    def job(self):
        before, job = self.model, self.store.job("job", commit=False)
        among = (self.write, self.combine, self.points, self.upsert, self.drop, self.resize, self.move, self.pyramid)
        for _ in range(4):
            self.change(job, among)
        self.model.check(job.array)
        after, self.model = self.model, before
        self.do(self.pick(self.compact, self.collect, self.kill))
        if self.g.random() < 0.8:
            self.store.job("job").commit()
            self.model = after
        else:
            self.do(self.store.job("job").abort)

    def late_job(self):
        """Commit a job's cells after others that were written meanwhile."""
        by_position = (self.write, self.combine, self.points), (self.write, self.combine, self.pyramid)
        own, others = self.pick(by_position, ((self.upsert,), (self.upsert, self.append, self.combine)))
        with self.store.job("late") as job:
            changes = [self.do(self.pick(*own), job) for _ in range(2)]
            self.change(among=others)
            self.do(self.pick(self.compact, self.collect))
        for change in changes:
            self.model = change(self.model)

    def spool(self):
        self.compact()  # A spooler sees no waiting change of shape.
        with zarrjournal.open(self.path, spool=True) as spooler, spooler.job("task") as job:
            for _ in range(2):
                self.change(job, (self.write, self.combine))

    def compact(self):
        self.versions[self.store.compact()] = self.model
        self.model.check_plain(self.path)

    def compact_beside_changes(self):
        with ThreadPoolExecutor() as pool:
            for _ in range(4):
                compaction = pool.submit(self.store.compact)
                self.change()
                compaction.result()

    def compact_in_parts(self):
        def run(step, *flags):
            subprocess.run([zarrjournal_bin.find("compact"), step, self.path, *flags], check=True, capture_output=True)

        self.change()
        run("plan")
        for part in range(2):
            run("run", f"--part={part}/2")
            if self.g.random() < 0.4:
                self.change()
        run("commit")
        self.versions[self.store.version] = self.model
        self.model.check_plain(self.path)

    def edit(self):
        """Have plain zarr-python write into room that the image has just gained."""
        self.change(among=(self.resize,))
        self.compact()
        region = tuple(self.span(axis) for axis in range(3))
        values = self.values(self.model.cells[region].shape)
        zarr.open_array(self.path, path=f"{self.model.group}/0", mode="r+")[region] = values
        self.model, self.edited = self.model.written(region, values), True

    def conflict(self):
        """Have plain zarr-python write under changes that wait, and choose either side."""
        self.compact()
        name = self.pick("0", "0", "1") if self.model.factor else "0"
        theirs = zarr.open_array(self.path, path=f"{self.model.group}/{name}", mode="r+")
        # An edit that undoes a shrink also undoes that array's growth, and no other's.
        before, among = (
            self.model,
            (self.write, self.combine, self.move, self.drop, self.pick(self.upsert, self.resize)),
        )
        for _ in range(2):
            self.change(among=among)
        region = tuple(self.pick(slice(None), slice(1), slice(-1, None)) for _ in range(3))
        theirs[region] = self.values(theirs[region].shape)
        self.done.append(f"{name} {region} {(keep := self.pick('edits', 'writes'))}")
        self.store.resolve(keep)
        self.store.verify()
        # What is kept depends on the chunks. The levels and the labels must fit it.
        (group,) = {model.group for model in (before, self.model) if (self.path / model.group / "time").exists()}
        held = [self.store.array(f"{group}/{name}")[...] for name in ("time", "note", "0")]
        self.model, self.edited = Model(group, *held, before.factor), True
        assert len({len(cells) for cells in held}) == 1

    def tag(self):
        self.compact()
        version = self.pick(*self.versions)
        self.store.tag(f"tag-{next(self.names)}", version)
        self.tags[version] = self.versions[version]

    def restore(self):
        self.compact()
        version = self.pick(*self.versions)
        self.done.append(str(version))
        self.model = self.versions[self.store.restore(version)] = self.versions[version]
        self.model.check_plain(self.path)

    def collect(self):
        self.check_version()
        for version in self.store.gc(timedelta(0)).versions:
            self.versions.pop(version, None)

    def kill(self):
        self.owner.kill()
        self.exits.close()
        self.start()

    def check_version(self):
        """Copy an old version, and ask what has changed since."""
        if not self.versions:
            return
        version = self.pick(*self.versions)
        then, copy = self.versions[version], self.folder / f"copy-{next(self.names)}.zarr"
        self.pick(self.store.export, self.rechunk)(copy, version)
        then.check_plain(copy)
        if then.group == self.model.group:
            now = self.model.cells
            common = tuple(map(slice, np.minimum(then.cells.shape, now.shape)))
            same = np.zeros(now.shape, bool)
            same[common] = np.nan_to_num(then.cells[common], nan=1e9) == np.nan_to_num(now[common], nan=1e9)
            assert (same | mask_of(self.image(self.store).changed(version), now.shape)).all()

    def rechunk(self, copy, version):
        zarrjournal.rechunk(self.path, copy, {"time": -1, "y": self.chunk[1] // 2 + 1}, version=version)

    def check_live(self):
        self.model.check(self.store.array)
        holes, missing = np.isnan(self.model.cells), mask_of(self.image(self.store).missing(), self.model.cells.shape)
        assert (missing <= holes).all() if self.edited else (missing == holes).all()
        window = tuple(self.span(axis) for axis in range(3))
        for _ in range(3):  # The last read is from the cache of decoded chunks.
            np.testing.assert_array_equal(self.image(self.store)[window], self.model.cells[window])

    def check_versions(self, versions):
        for version, model in versions.items():
            with zarrjournal.open(self.path, version=version) as pinned:
                model.check(pinned.array)

    def check_http(self):
        for file in (file for file in (self.path / self.model.group / "0").rglob("*") if file.is_file()):
            with urllib.request.urlopen(f"{self.url}/v/{self.store.version}/{file.relative_to(self.path)}") as answer:
                assert answer.read() == file.read_bytes()

    def finish(self):
        self.compact()
        self.check_versions(self.versions)
        self.check_http()
        self.store.verify()
        self.do(self.pick(self.detach, self.overwrite_in_place))

    def detach(self):
        self.store.detach()
        self.model.check_plain(self.path)

    def overwrite_in_place(self):
        for file in self.path.rglob("[0-9]*"):
            if file.is_file():
                file.write_bytes(bytes(file.stat().st_size))
        self.check_versions(self.tags)


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + RUNS))
def test_every_view_agrees_with_numpy(tmp_path, seed):
    with zarr.config.set({"array.rectilinear_chunks": True}):
        run = Run(tmp_path, seed)
        grouped = (run.job, run.late_job, run.spool, run.compact_in_parts, run.compact_beside_changes)
        upkeep = (run.edit, run.conflict, run.tag, run.restore, run.collect, run.kill, run.check_version)
        with run.exits:
            try:
                for _ in range(25):
                    run.do(run.pick(*[run.change] * 12, *[run.compact] * 3, *grouped, *upkeep))
                    run.check_live()
                run.finish()
            except Exception as error:
                error.add_note(f"{run.layout} in chunks of {run.chunk}, after {run.done}")
                raise
    shutil.rmtree(tmp_path)
