"""The chunks, shards and codecs of the array for a variable."""

from collections.abc import Mapping
from typing import Any

import numcodecs.abc
import numpy as np
import zarr
from zarr.abc.codec import BaseCodec

from zarrjournal._writers.xarray.variables import Variable
from zarrjournal.errors import InvalidArgumentError

GRID = ("chunks", "shards")
SETTINGS = (*GRID, "compressors", "filters", "serializer", "chunk_key_encoding")

type Sizes = Mapping[str, int]


def by_dimension(option: str, value: Any, variables: list[Variable]) -> Sizes:
    """Return the `chunks` or `shards` of a whole dataset as a length for each dimension that it names."""
    known = {dim for variable in variables for dim in variable.dims}
    if isinstance(value, int | np.integer):
        value = dict.fromkeys(known, value)
    elif isinstance(value, tuple | list):
        orders = {variable.dims for variable in variables if not variable.is_coordinate}
        if len(orders) != 1 or len(dims := orders.pop()) != len(value):
            raise InvalidArgumentError(f"{option}={value} does not fit every variable: give a mapping of dimensions")
        value = dict(zip(dims, value, strict=True))
    if not isinstance(value, Mapping):
        raise InvalidArgumentError(f"{option} maps dimensions to lengths, and is not {value!r}")
    for dim, length in value.items():
        if dim not in known:
            raise InvalidArgumentError(f"{option} names {dim!r}, but the dimensions are {sorted(known)}")
        if length is not None and not (isinstance(length, int | np.integer) and (length > 0 or length == -1)):
            raise InvalidArgumentError(
                f"{option} gives {dim!r} the length {length!r}: give a positive one, or -1 for all"
            )
    return {dim: -1 if length is None else int(length) for dim, length in value.items()}


def asked_settings(
    variable: Variable, shape: tuple[int, ...], explicit: Mapping[str, Any], grids: Mapping[str, Sizes], usual: Any
) -> dict[str, Any]:
    """Return what the caller has asked for, as options of `zarr.create_array`.

    `usual` gives, for "chunks" and "shards", the lengths of the dimensions that the caller does not name.
    """
    settings = {name: explicit[name] for name in SETTINGS if name in explicit}
    for name in GRID:
        value = settings.get(name)
        # The labels of a dimension are read whole, so they do not follow the chunks of the data.
        if name not in settings and not variable.is_index and grids.get(name, {}).keys() & set(variable.dims):
            value = grids[name]
        if isinstance(value, int | np.integer):
            value = (value,) * len(shape)
        elif isinstance(value, Mapping) and "shape" not in value:
            if name in settings and (unknown := value.keys() - set(variable.dims)):
                raise InvalidArgumentError(f"its {name} name {sorted(unknown)}, but its dimensions are {variable.dims}")
            others = usual(name) or shape
            value = tuple(value.get(dim, other) for dim, other in zip(variable.dims, others, strict=True))
        if isinstance(value, tuple | list):
            if len(value) != len(shape):
                raise InvalidArgumentError(f"its {name} are {value}, but it has the dimensions {variable.dims}")
            settings[name] = tuple(
                max(1, whole) if isinstance(n, int | np.integer | None) and n in (-1, None) else n
                for n, whole in zip(value, shape, strict=True)
            )
    if settings.get("chunks", ()) is None:
        del settings["chunks"]
    return settings


def new_settings(
    variable: Variable,
    shape: tuple[int, ...],
    explicit: Mapping[str, Any] | None,
    grids: Mapping[str, Sizes],
    zarr_format: int,
) -> dict[str, Any]:
    """Return the options for a new array. An explicit encoding takes the place of the inherited one, as in xarray."""
    settings = {} if explicit is not None else _inherited_codecs(variable, zarr_format)
    grid = {} if explicit is not None else _inherited_grid(variable, zarr_format)
    if "chunks" not in grid and variable.blocks:
        grid["chunks"] = variable.blocks
    asked = asked_settings(
        variable, shape, explicit or {}, grids, lambda name: grid.get("chunks") if name == "chunks" else None
    )
    if "chunks" in asked:
        grid.pop("shards", None)
    elif isinstance(shards := asked.get("shards"), tuple) and "chunks" in grid and all(map(np.isscalar, shards)):
        grid["chunks"] = tuple(n if shard % n == 0 else shard for n, shard in zip(grid["chunks"], shards, strict=True))
    return settings | grid | asked


def as_listed(shape: tuple[int, ...], settings: Mapping[str, Any], axis: int) -> tuple[int, ...]:
    """Return a shape as long as the chunks that are listed for a growing axis, which may reach past the data."""
    for name in _listing(settings, axis):
        return (*shape[:axis], sum(settings[name][axis]), *shape[axis + 1 :])
    return shape


def as_grown(settings: Mapping[str, Any], array: zarr.Array[Any], axis: int) -> dict[str, Any]:
    """Return settings with an array's own chunks for a growing axis that lists them, since those change with it."""
    grown = dict(settings)
    if array.metadata.zarr_format == 3 and hasattr(array.metadata.chunk_grid, "chunk_shapes"):
        for name in _listing(settings, axis):
            grown[name] = (*settings[name][:axis], array.write_chunk_sizes[axis], *settings[name][axis + 1 :])
            if not array.shape[axis]:
                del grown[name]
    return grown


def _listing(settings: Mapping[str, Any], axis: int) -> list[str]:
    """Return the names of the settings that give an axis a list of lengths."""
    return [name for name in GRID if isinstance(value := settings.get(name), tuple) and np.ndim(value[axis]) == 1]


def _inherited_grid(variable: Variable, zarr_format: int) -> dict[str, Any]:
    """Return the chunks and shards in a variable's own encoding, unless they describe blocks that it no longer has."""
    dims = variable.dims
    grid = {name: variable.inherited[name] for name in GRID if variable.inherited.get(name) is not None}
    grid = {name: (value,) * len(dims) if isinstance(value, int) else value for name, value in grid.items()}
    if not all(isinstance(value, tuple | list) and all(map(np.isscalar, value)) for value in grid.values()):
        return {}
    # A reader sets preferred_chunks. Chunks that differ from those were put there by the caller.
    preferred = variable.inherited.get("preferred_chunks") or {}
    is_from_file = tuple(preferred.values()) in map(tuple, grid.values())
    if is_from_file and set(dims) <= preferred.keys():  # it may have been transposed, or have lost a dimension
        named = {name: dict(zip(preferred, value, strict=False)) for name, value in grid.items()}
        grid = {name: tuple(lengths[dim] for dim in dims if dim in lengths) for name, lengths in named.items()}
    if any(len(value) != len(dims) for value in grid.values()):
        return {}
    if (
        is_from_file
        and variable.blocks
        and not any(_are_cut_from(variable.data.chunks, each) for each in grid.values())
    ):
        return {}
    return {name: value for name, value in grid.items() if name == "chunks" or zarr_format == 3}


def _are_cut_from(blocks: tuple[tuple[int, ...], ...], chunks: tuple[int, ...]) -> bool:
    """Report whether dask blocks are chunks of this shape, of which a slice may have shortened the first and last."""
    return all(
        max(sizes) == min(length, sum(sizes)) and all(size == length for size in sizes[1:-1])
        for sizes, length in zip(blocks, chunks, strict=True)
    )


def _inherited_codecs(variable: Variable, zarr_format: int) -> dict[str, Any]:
    """Return the codecs in a variable's own encoding that belong to this Zarr format.

    A filter or serializer that a reader has put there is left out. It was made for one type and range of values,
    and would garble others.
    """
    inherited = variable.inherited
    names = ["compressors"] if "preferred_chunks" in inherited else SETTINGS[len(GRID) :]
    settings = {name: inherited[name] for name in names if name in inherited}
    compressors = settings.get("compressors")
    foreign = BaseCodec if zarr_format == 2 else numcodecs.abc.Codec
    if isinstance(compressors, tuple | list) and any(isinstance(codec, foreign) for codec in compressors):
        del settings["compressors"]
    return settings
