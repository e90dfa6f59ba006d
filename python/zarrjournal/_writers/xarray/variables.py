"""One xarray variable, reduced to what a write needs of it."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
import zarr
from numpy.typing import NDArray
from xarray.backends.zarr import DIMENSION_KEY
from xarray.conventions import CF_RELATED_DATA, encode_dataset_coordinates

from zarrjournal._writers.copy import is_lazy, sized
from zarrjournal._writers.xarray import times
from zarrjournal._writers.xarray.conventions import first_present, natively_typed
from zarrjournal.errors import InvalidArgumentError

# Variables that are still in their file, and together larger than this, are read in blocks.
_LOADED_BYTES = 256 << 20


@dataclass(frozen=True)
class Variable:
    name: str
    path: str
    dims: tuple[str, ...]
    data: Any  # a NumPy or dask array
    attributes: dict[str, Any]
    inherited: Mapping[str, Any]  # its own `encoding`, usually that of the file that it came from
    blocks: tuple[int, ...] | None  # the largest of the dask blocks that the caller chose
    is_coordinate: bool

    @property
    def is_index(self) -> bool:
        return self.dims == (self.name,)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.data.shape, strict=True))

    @functools.cached_property
    def sample(self) -> NDArray[Any]:
        """All the values if they are in memory, or else some of the same kind. Only dask's objects need computing."""
        if not is_lazy(self.data):
            return natively_typed(self.data)
        if self.data.dtype.kind == "O":
            for block in self.data.blocks.ravel():
                if first_present(values := np.asanyarray(block.compute())) is not None:
                    return natively_typed(values)
        return np.zeros(0, self.data.dtype)


def variables_of(dataset: xr.Dataset, group: str) -> tuple[list[Variable], dict[str, Any]]:
    """Return a dataset's variables and attributes, with the attributes that name its coordinates."""
    for name in [*dataset.variables, *dataset.dims]:
        is_path = name in dataset.variables and (str(name).strip(".") == "" or bool({"/", "\\"} & set(str(name))))
        if not isinstance(name, str) or is_path:
            raise InvalidArgumentError(f"{name!r} cannot name a variable or a dimension in Zarr: rename it")
    encoded, attributes = encode_dataset_coordinates(dataset)
    stated = {
        str(name): {**{key: each.encoding[key] for key in CF_RELATED_DATA if each.encoding.get(key)}, **each.attrs}
        for name, each in encoded.items()
    }
    bounds = units_of_bounds(stated.values())
    unread = sum(each.nbytes for each in encoded.values() if not (each._in_memory or each.chunks))
    variables = []
    for name, each in encoded.items():
        path = f"{group}/{name}".lstrip("/")
        blocks = tuple(max(1, *sizes) for sizes in each.chunks) if each.chunks else None
        is_coordinate = name in dataset.coords
        is_small = is_coordinate and each.dims in ((), (name,))
        if unread > _LOADED_BYTES and not (is_small or each._in_memory or each.chunks or each.dtype.kind in "OT"):
            each = each.chunk("auto")
        data = _data(each, path, is_small=is_small)
        own = stated[name]
        if "units" not in own and data.dtype.kind not in "mMO":
            own = bounds.get(name, {}) | own
        variables.append(Variable(name, path, each.dims, data, own, each.encoding, blocks, is_coordinate))
    return variables, dict(attributes)


def units_of_bounds(attributes: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return, for each variable that holds the bounds of a time, the units and calendar of that time."""
    return {
        each["bounds"]: {key: each[key] for key in ("units", "calendar") if key in each}
        for each in attributes
        if isinstance(each.get("bounds"), str) and times.counts_dates(each.get("units"))
    }


def dimensions(array: zarr.Array[Any]) -> tuple[str, ...]:
    names: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get(DIMENSION_KEY, ())
    return tuple(names)


def _data(variable: Any, path: str, *, is_small: bool) -> Any:
    data = variable.data
    if hasattr(data, "magnitude"):
        raise InvalidArgumentError(f"{'/' + path!r} has units that an array cannot hold: call pint.dequantify() first")
    if is_lazy(data):
        return np.asanyarray(data.compute()) if is_small else sized(data, path)
    if not isinstance(data.dtype, np.dtype):  # one of pandas' own types, which NumPy would turn into floats
        return np.asarray(variable.to_index() if variable.ndim == 1 else data, object).reshape(variable.shape)
    return np.asarray(data)
