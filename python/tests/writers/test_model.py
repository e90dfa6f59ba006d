"""Random calls of `to_zarr`, some of which go wrong, against a DataTree in memory.

ZJ_SEED=7 runs that seed alone, and ZJ_SEED=0-500 a range.
"""

import os
import random
from collections import Counter
from typing import Any, NamedTuple

import dask
import numpy as np
import pytest
import xarray as xr
from writer_support import Blocks, read_tree

import zarrjournal
from zarrjournal._writers import run

FIRST, _, LAST = os.environ.get("ZJ_SEED", "0-11").partition("-")
STEPS = 10


class Kind(NamedTuple):
    usual: Any  # values that every one of the encodings holds
    awkward: Any  # values that some do not
    encodings: list[dict[str, Any]]


def calendar(name, *texts):
    return np.array([xr.date_range(text, periods=1, calendar=name, use_cftime=True)[0] for text in texts])


KINDS = [
    Kind(
        np.array([275.0, 280.123, 289.9, np.nan]),
        np.array([305.0, -47.68, -9999.0, np.inf, 1e39]),
        [
            {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768},
            {"dtype": "i2", "scale_factor": np.float32(0.0004), "add_offset": np.float32(280), "missing_value": 32767},
            {"dtype": "i1", "_Unsigned": "true", "scale_factor": 0.1, "add_offset": 270.0, "_FillValue": -1},
            {"dtype": "f4", "_FillValue": -9999.0},
        ],
    ),
    Kind(
        np.array([0, 1, 100, 127]),
        np.array([300, -1, 70000, 2**24 + 1, 2**62 + 1]),
        [{"dtype": "u1"}, {"dtype": "i2", "_FillValue": -1}, {"dtype": "f4"}, {"missing_value": 300}],
    ),
    Kind(np.array([True, False]), np.array([True]), [{"dtype": "i1"}]),
    Kind(np.array(["", "a", "öß"]), np.array(["abcdef"]), [{"dtype": "<U2"}, {"dtype": str}]),
    Kind(np.array(["", "größer", "a b"], object), np.array([None, "x" * 99], object), []),
    Kind(np.array([b"", b"\xff", b"ab"]), np.array([b"abcdef"]), [{"dtype": "S3"}]),
    Kind(
        np.array(["1970-01-02", "2026-03-01", "1969-12-31", "NaT"], "M8[ns]"),
        np.array(["2039-01-01", "2026-01-01T00:00:00.000000001", "1700-01-01T06"], "M8[ns]"),
        [
            {"dtype": "i4", "units": "seconds since 1970-01-01", "_FillValue": 1},
            {"dtype": "f8", "units": "days since 1850-01-01", "calendar": "standard"},
            {"dtype": "i8", "units": "hours since 2000-01-01"},
        ],
    ),
    Kind(
        np.array([0, 48, -24, "NaT"], "m8[h]").astype("m8[ns]"),
        np.array([1, 2**62], "m8[ns]"),
        [{"dtype": "i2", "units": "days", "_FillValue": -99}, {"dtype": "f4", "units": "hours"}],
    ),
    *(
        Kind(
            calendar(name, "0001-01-01", "1850-02-28", "2300-12-30"),
            calendar(name, "2000-01-01T00:00:01", "9000-01-01"),
            [{"dtype": "i4", "units": "days since 1850-01-01"}, {"dtype": "f8", "units": "hours since 0001-01-01"}],
        )
        for name in ("noleap", "360_day")
    ),
]
LABELS = [
    lambda n: n * 10,
    lambda n: -n / 10,
    lambda n: np.datetime64("2026-01-01", "ns") + n * np.timedelta64(1, "D"),
    lambda n: np.array([f"step {each}" for each in n], object),
    lambda n: xr.date_range("2000", periods=200, calendar="360_day", use_cftime=True).values[n],
]


class Spec(NamedTuple):
    kind: Kind
    dims: tuple[str, ...]
    encoding: dict[str, Any]
    is_explicit: bool


class Simulation:
    def __init__(self, store, seed):
        self.store, self.random = store, random.Random(seed)
        self.blocks = Blocks()
        self.outcomes = Counter()
        self.model = None
        self.specs, self.labels, self.steps = {}, None, []

    def chance(self, probability):
        return self.random.random() < probability

    def draw_spec(self):
        kind = self.random.choice(KINDS)
        dims = self.random.choice([("time",), ("time", "x"), ("x", "time")])
        # Without an encoding, times get the units that the first of them need, and strings their width.
        has_none = not kind.encodings or (self.chance(0.2) and kind.usual.dtype.kind in "fib")
        return Spec(kind, dims, {} if has_none else self.random.choice(kind.encodings), self.chance(0.5))

    def draw_data(self, specs, labels, steps, *, is_awkward):
        """Return a tree whose root has the labels, which its child inherits."""
        sizes = {"time": len(steps), "x": 3}
        spoiled = self.random.choice([*specs]) if is_awkward else None
        tree = xr.DataTree(xr.Dataset(coords={"time": labels(np.array(steps)), "x": [3.5, 1.5, 2.5], "level": 2}))
        for path, spec in specs.items():
            pool = np.concatenate([spec.kind.usual, spec.kind.awkward]) if path == spoiled else spec.kind.usual
            shape = [sizes[dim] for dim in spec.dims]
            cells = pool[self.random.choices(range(len(pool)), k=int(np.prod(shape)))].reshape(shape)
            tree[path] = xr.Variable(spec.dims, cells, {"about": path}, {} if spec.is_explicit else dict(spec.encoding))
        return tree

    def step(self):
        """Draw a call, and return its data, its arguments, the model after it, and what may go wrong."""
        action = (
            self.random.choice(["replace", "add", *["append", "region"] * 3, "update"])
            if self.model is not None
            else "first"
        )
        fault = self.random.choice([None, None, None, "values", "values", "labels", "block", "block"])
        specs, labels, steps, arguments = self.specs, self.labels, self.steps, {}
        if action in ("first", "replace"):
            names = self.random.choice([["a"], ["a", "b", "c"], ["a", "child/b"], ["child/a", "child/b"]])
            specs, labels = {name: self.draw_spec() for name in names}, self.random.choice(LABELS)
            steps = self.random.sample(range(20), self.random.randint(2, 5))
            arguments = {"mode": None if action == "first" else "w", "zarr_format": self.random.choice([2, 3])}
            arguments["chunks"] = {"time": self.random.randint(1, 4), "x": 2}
            if arguments["zarr_format"] == 3 and self.chance(0.3):
                arguments["shards"] = {"time": 2 * arguments["chunks"]["time"], "x": 4}
            given, given_steps = specs, steps
        elif action == "add":
            given = {self.random.choice([*specs]) + str(len(specs)): self.draw_spec()}
            specs, given_steps, arguments = specs | given, steps, {"mode": "a"}
        elif action == "append":
            given, given_steps = specs, [20 + len(steps) + n for n in range(self.random.randint(1, 3))]
            steps, arguments = steps + given_steps, {"append_dim": "time", "key": str(self.random.random())}
        else:
            start = 0 if action == "update" else self.random.randrange(len(steps) - 1)
            part = slice(start, len(steps) if action == "update" else self.random.randint(start + 2, len(steps)))
            given, given_steps = dict(self.random.sample([*specs.items()], 1)), steps[part]
            arguments = (
                {"mode": "a"} if action == "update" else {"region": self.random.choice(["auto", {"time": part}])}
            )
        data = self.draw_data(given, labels, given_steps, is_awkward=fault == "values")
        after = self.draw_data(specs, labels, steps, is_awkward=False)
        for path in specs:
            cells = data[path].variable if path in given else self.model[path].variable
            if action in ("append", "region") and path in given:
                old, at = self.model[path].variable, steps.index(given_steps[0])
                pieces = [old.isel(time=slice(at)), cells, old.isel(time=slice(at + len(given_steps), None))]
                cells = xr.Variable.concat(pieces, "time")
            after[path] = cells
        if fault == "labels":
            fault = None if action in ("first", "replace") else fault
            dim = "x" if action == "append" else self.random.choice(["time", "x"])
            data = data.isel({dim: slice(None, None, -1)}) if fault else data
        if action in ("first", "replace", "add") or self.chance(0.3):
            for path, spec in given.items():
                if spec.is_explicit:
                    group, _, name = path.rpartition("/")
                    arguments.setdefault("encoding", {}).setdefault(f"/{group}", {})[name] = spec.encoding
        return data, arguments, (after, specs, labels, steps), fault

    def as_given(self, tree, arguments, *, is_lazy):
        """Return the data as a user might give it."""
        tree = tree.copy()
        for node in tree.subtree:
            for name, array in node.data_vars.items():
                variable = array.variable.T if "region" in arguments and self.chance(0.3) else array.variable
                if is_lazy:
                    variable = variable.chunk({"time": self.random.randint(1, 2)})
                    variable = variable.copy(data=self.blocks.wrap(variable.data))
                node[name] = variable
        if tree.children or self.chance(0.3):
            return tree, arguments
        return tree.to_dataset(), arguments | {"encoding": arguments.get("encoding", {}).get("/")}

    def call(self):
        tree, arguments, after, fault = self.step()
        data, arguments = self.as_given(tree, arguments, is_lazy=fault == "block" or self.chance(0.4))
        print(fault, arguments, data, sep="\n")
        if fault == "block":
            fewest_blocks = sum(len(node.data_vars) for node in tree.subtree) * ((tree.sizes["time"] + 1) // 2)
            with self.blocks.failing_after(self.random.randrange(fewest_blocks)):
                zarrjournal.to_zarr(data, self.store, **arguments)
            self.check()
            if self.chance(0.3):
                zarrjournal.to_zarr(data, self.store, **arguments)
                arguments = None
            else:
                arguments["resume"] = True
        try:
            if arguments is not None:
                zarrjournal.to_zarr(data, self.store, **arguments)
        except zarrjournal.InvalidArgumentError as refusal:
            print(refusal)
            assert fault in ("values", "labels")
            self.outcomes["refused"] += 1
        else:
            assert fault != "labels"
            self.model, self.specs, self.labels, self.steps = after
            self.outcomes["written"] += 1
            if arguments and "key" in arguments and self.chance(0.5):
                zarrjournal.to_zarr(data, self.store, **arguments)
        self.check()
        assert self.store.jobs() == []

    def check(self):
        if self.model is None:
            assert self.store._client.keys("") == []
            return
        stored = read_tree(self.store)
        xr.testing.assert_identical(stored.coords.to_dataset(), self.model.coords.to_dataset())
        assert {f"{node.path}/{name}".lstrip("/") for node in stored.subtree for name in node.data_vars} == {
            *self.specs
        }
        for path in self.specs:
            found, expected = stored[path].variable, self.model[path].variable
            assert (found.dims, found.attrs) == (expected.dims, {"about": path})
            if expected.dtype.kind == "f":
                step = float(found.encoding.get("scale_factor", 0))
                precision = 1e-7 if found.encoding["dtype"] == "f4" else 0
                np.testing.assert_allclose(found, expected, rtol=precision, atol=step * 0.500001, err_msg=path)
            else:
                assert found.values.tolist() == expected.values.tolist(), path


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_the_store_equals_the_model_or_the_call_raised_and_changed_nothing(store, seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(run, "COMPUTED_BYTES", 0)
    simulation = Simulation(store, seed)
    with dask.config.set(scheduler="synchronous"):
        for _ in range(STEPS):
            simulation.call()
    assert simulation.outcomes["written"] >= 3
