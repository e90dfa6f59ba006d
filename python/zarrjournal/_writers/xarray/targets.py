"""The array for each variable, whether it exists or is to be created, and the options that bear on it."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import zarr

from zarrjournal._arrays.layout import Layout
from zarrjournal._hook.store import layout_of
from zarrjournal._writers.copy import Copy, Target, is_lazy
from zarrjournal._writers.encoding import same
from zarrjournal._writers.filters import with_filters
from zarrjournal._writers.hierarchy import Hierarchy, check_write_empty_chunks
from zarrjournal._writers.xarray import chunking, creation, times
from zarrjournal._writers.xarray.conventions import Convention, encoding_between, stored_attributes
from zarrjournal._writers.xarray.times import counts_dates
from zarrjournal._writers.xarray.variables import Variable, dimensions, units_of_bounds
from zarrjournal.errors import InvalidArgumentError

# A reader puts these into an encoding, which callers then pass on.
_IGNORED_SETTINGS = {"source", "original_shape", "preferred_chunks"}
_SETTINGS = {*chunking.SETTINGS, *creation.VALUE_SETTINGS, "write_empty_chunks"}
_FOR_STORED = 'Change the data, or rewrite all of the group with mode "w" and an encoding that holds it'
# Labels that grow a step at a time share chunks, since a reader needs all of them.
_GROWING_INDEX_CHUNK = 4096


@dataclass(frozen=True)
class Targets:
    """For the variables of one group."""

    hierarchy: Hierarchy
    group: str
    encodings: Mapping[str, Mapping[str, Any]]
    grids: Mapping[str, chunking.Sizes]

    @functools.cached_property
    def _units_of_bounds(self) -> dict[str, dict[str, Any]]:
        return units_of_bounds(array.metadata.attributes for array in self.hierarchy.arrays(self.group).values())

    def check_encodings(self, variables: list[Variable]) -> None:
        names = [variable.name for variable in variables]
        if not isinstance(self.encodings, Mapping) or not all(isinstance(e, Mapping) for e in self.encodings.values()):
            raise InvalidArgumentError(f"encoding maps each variable to its settings, and is not {self.encodings!r}")
        for name, encoding in self.encodings.items():
            if name not in names:
                raise InvalidArgumentError(f"the encoding names {name!r}, but the variables are {sorted(names)}")
            if unknown := sorted(encoding.keys() - _SETTINGS - _IGNORED_SETTINGS):
                raise InvalidArgumentError(f"the encoding of {name!r} has {unknown}, but there are {sorted(_SETTINGS)}")
            check_write_empty_chunks(encoding.get("write_empty_chunks"))

    def existing(self, variable: Variable, array: zarr.Array[Any], axis: int | None = None) -> Target:
        """Return the target for a variable whose dimensions are in the array's order. It may grow along `axis`."""
        explicit = self.encodings.get(variable.name, {})
        try:
            stored = self.convention(array)
            settings = chunking.asked_settings(
                variable, array.shape, explicit, self.grids, lambda name: getattr(array, name)
            )
            _check_value_settings(variable, array, stored, explicit)
            _check_numbers_have_units(variable, stored, explicit)
            encoding = encoding_between(variable.data.dtype, variable.attributes, stored)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"cannot write {'/' + variable.path!r}: {error}") from None
        self.hierarchy.check_options(array, settings if axis is None else chunking.as_grown(settings, array, axis))
        return Target(layout_of(array), with_filters(encoding, array), _FOR_STORED)

    def convention(self, array: zarr.Array[Any]) -> Convention:
        attributes = stored_attributes(array)
        if "units" not in attributes:
            attributes = self._units_of_bounds.get(array.path.rpartition("/")[2], {}) | attributes
        return Convention(array.dtype, attributes)

    def check_type(self, variable: Variable, array: zarr.Array[Any]) -> None:
        """Refuse to resume with data for which the interrupted call would have made another array."""
        for settings, _ in creation.choices(variable, self.encodings.get(variable.name), grows=False):
            try:
                dtype = creation.form(variable, settings, grows=False).dtype
            except InvalidArgumentError:
                continue
            if np.can_cast(dtype, array.dtype, "equiv") or (dtype.kind in "UT" and array.dtype.kind in "UT"):
                return
        raise InvalidArgumentError(
            f"cannot resume: {'/' + variable.path!r} holds {array.dtype}, but the data is {variable.data.dtype}, or "
            'has another encoding. To start again, give mode "w" without resume'
        )

    def create(self, variable: Variable, shape: tuple[int, ...], start: tuple[int, ...], axis: int | None) -> Copy:
        """Plan an array of a shape, which is empty along `axis` if the variable is appended, and return the copy."""
        refusal = None
        for settings, way_out in creation.choices(variable, self.encodings.get(variable.name), grows=axis is not None):
            try:
                sketch, target = self._sketch(variable, shape, axis, settings, way_out)
                copy = Copy(variable.data, target, start, axis, variable.is_coordinate).with_cells()
            except InvalidArgumentError as error:
                refusal = error
            else:
                self.hierarchy.create_array(variable.path, sketch)
                return copy
        assert refusal is not None
        raise refusal

    def _sketch(
        self, variable: Variable, shape: tuple[int, ...], axis: int | None, settings: Mapping[str, Any], way_out: str
    ) -> tuple[zarr.Array[Any], Target]:
        hierarchy, path = self.hierarchy, variable.path
        try:
            form = creation.form(variable, settings, grows=axis is not None)
            options = chunking.new_settings(
                variable, shape, self.encodings.get(variable.name), self.grids, hierarchy.zarr_format(path)
            )
            if axis is not None and variable.is_index and "shards" not in options:
                options.setdefault("chunks", (_GROWING_INDEX_CHUNK,))
            has_holes = is_lazy(variable.data) or shape != variable.data.shape
            options = creation.array_options(variable, form, options, hierarchy.zarr_format(path), has_holes=has_holes)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"cannot write {'/' + path!r}: {error}") from None
        sketch = hierarchy.sketch(path, shape if axis is None else chunking.as_listed(shape, options, axis), options)
        if axis is not None:
            sketch.resize(tuple(0 if each == axis else n for each, n in enumerate(shape)))
        # The encoding is read back from the metadata, so it is the one that every reader and later writer finds.
        stored = Convention(sketch.dtype, stored_attributes(sketch))
        encoding = encoding_between(variable.data.dtype, variable.attributes, stored)
        return sketch, Target(Layout.intended(path, sketch), with_filters(encoding, sketch), way_out)


def in_order_of(variable: Variable, array: zarr.Array[Any]) -> Variable:
    """Transpose a variable to an array's dimensions."""
    stored = dimensions(array)
    if variable.dims == stored and len(stored) == array.ndim:
        return variable
    if sorted(variable.dims) != sorted(map(str, stored)) or len({*stored}) != array.ndim:
        way_out = "expand_dims() adds one" if set(variable.dims) < set(stored) else 'mode "w" replaces the group'
        raise InvalidArgumentError(
            f"{'/' + variable.path!r} has the dimensions {stored} in the store, and {variable.dims} in the data: "
            + way_out
        )
    return replace(variable, dims=stored, data=variable.data.transpose([*map(variable.dims.index, stored)]))


def _check_numbers_have_units(variable: Variable, stored: Convention, explicit: Mapping[str, Any]) -> None:
    """Refuse a number such as 20260107 among dates, which would read back as some other date."""
    units, given = stored.attributes.get("units"), explicit.get("units", variable.attributes.get("units"))
    if counts_dates(units) and given is None and variable.data.dtype.kind in "biuf" and variable.data.size:
        raise InvalidArgumentError(
            f"it is stored as dates, in {units!r}, but the data is numbers without units: "
            'give dates, or say what the numbers count in their attribute "units"'
        )


def _check_value_settings(
    variable: Variable, array: zarr.Array[Any], stored: Convention, explicit: Mapping[str, Any]
) -> None:
    """Refuse an explicit encoding that an existing array does not have."""
    settings = {name: explicit[name] for name in creation.VALUE_SETTINGS if name in explicit}
    if not settings:
        return
    # The settings that are not given are the store's, so that only those that are given can differ.
    form = creation.form(variable, {"dtype": array.dtype, **settings}, grows=False)
    wanted = Convention(array.dtype, stored.attributes | {name: form.attributes.get(name) for name in settings})
    for name, value in settings.items():
        has: Any = {**stored.attributes, "dtype": array.dtype, "fill_value": array.fill_value}.get(name)
        if name == "dtype":
            agrees = bool(np.can_cast(form.dtype, has, "equiv")) or (has.kind == "S" and np.dtype(value) == "S1")
        elif name == "fill_value":
            agrees = value is None or bool(same(np.asarray(value), np.asarray(has)))
        elif name in ("units", "calendar"):
            agrees = times.scale(wanted.attributes) == times.scale(stored.attributes)
        else:
            agrees = (
                Convention(array.dtype, stored.attributes | {name: wanted.attributes.get(name)}).packing
                == stored.packing
            )
        if not agrees:
            raise InvalidArgumentError(
                f'it exists with {name}={has!r}, and not {value!r}: leave that out, or replace the group with mode "w"'
            )
