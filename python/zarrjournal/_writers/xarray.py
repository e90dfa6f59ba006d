"""Writing xarray objects. xarray encodes the variables and creates the arrays; the plan writes the cells."""

import posixpath
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends.api import DATAARRAY_NAME, DATAARRAY_VARIABLE
from xarray.backends.writers import _validate_dataset_names
from xarray.backends.zarr import DIMENSION_KEY, ZarrStore, _choose_default_mode

from zarrjournal._hook.wrappers import fast_array
from zarrjournal._store import JournalStore
from zarrjournal._writers.plan import Plan, is_lazy
from zarrjournal.errors import InvalidArgumentError

_OPTIONS = {"encoding", "consolidated", "zarr_format", "write_empty_chunks", "write_inherited_coords"}
# Every write is safe here, so these have nothing to do.
_NEEDLESS_OPTIONS = {"safe_chunks", "align_chunks"}


def add(
    plan: Plan,
    data: Any,
    store: JournalStore,
    group: str | None,
    mode: Any,
    region: Any,
    append_dim: Any,
    key: str | None,
    options: Mapping[str, Any],
) -> None:
    if unknown := options.keys() - _OPTIONS - _NEEDLESS_OPTIONS:
        raise InvalidArgumentError(f"unknown options {sorted(unknown)}: for xarray there are {sorted(_OPTIONS)}")
    encoding = options.get("encoding") or {}
    if not isinstance(data, xr.DataTree):
        nodes = [("", _as_dataset(data), encoding)]
    elif append_dim is not None:
        raise InvalidArgumentError("a DataTree cannot be appended: append each node's Dataset, with group=")
    elif unknown := encoding.keys() - set(data.groups):
        raise InvalidArgumentError(f"the encoding names groups that the tree lacks: {sorted(unknown)}")
    else:
        inherit = options.get("write_inherited_coords", False)
        nodes = [
            (path, node.to_dataset(inherit=inherit or node is data), encoding.get(node.path, {}))
            for path, node in data.subtree_with_keys
        ]

    mode = _choose_default_mode(mode=mode, append_dim=append_dim, region=region)
    changes_metadata = mode != "r+" and append_dim is None
    zarr_format = options.get("zarr_format")
    for number, (path, dataset, node_encoding) in enumerate(nodes, 1):
        if region is not None and isinstance(data, xr.DataTree) and not dataset.variables:
            continue
        _validate_dataset_names(dataset)
        backend = (_Backend if append_dim is None else _Appender).open_group(
            store,
            mode="r+" if append_dim is not None else mode,
            group=posixpath.normpath(f"/{group or ''}/{path}").strip("/") or None,
            consolidate_on_close=changes_metadata and options.get("consolidated") is not False and number == len(nodes),
            append_dim=append_dim,
            write_region=dict(region) if isinstance(region, Mapping) else region,
            safe_chunks=False,
            zarr_format=zarr_format,
        )
        zarr_format = backend.zarr_group.metadata.zarr_format
        dataset = backend._validate_and_autodetect_region(dataset)
        if plan.resume:
            node_encoding = {name: e for name, e in node_encoding.items() if name not in backend.array_keys()}
        backend._validate_encoding(node_encoding)
        dataset.dump_to_store(backend, writer=_Writer(plan, key), encoding=node_encoding)


def _as_dataset(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if isinstance(data, xr.Dataset):
        return data
    if data.name is None:
        return data.to_dataset(name=DATAARRAY_VARIABLE)
    if data.name in data.coords or data.name in data.dims:
        return data.to_dataset(name=DATAARRAY_VARIABLE).assign_attrs({DATAARRAY_NAME: data.name})
    return data.to_dataset()


class _Writer:
    """Takes the place of xarray's ArrayWriter."""

    def __init__(self, plan: Plan, key: str | None) -> None:
        self.plan = plan
        self.key = key

    def add(self, source: Any, target: Any, region: Any = None) -> None:
        self.plan.add(_cells(source), fast_array(target), region)


class _Backend(ZarrStore):
    _is_storing = False

    def open_store_variable(self, name: Any) -> Any:
        # For a stored time's encoding, xarray decodes its first and last cells. cftime fails on unwritten ones.
        variable = super().open_store_variable(name)  # type: ignore[no-untyped-call]
        if self._is_storing and variable.dtype.kind in "iuf":
            return variable.copy(deep=False, data=np.broadcast_to(variable.dtype.type(0), variable.shape))
        return variable

    def store(self, variables: Any, *arguments: Any, **keywords: Any) -> None:
        # xarray wants strings of the very width that is stored. Here it is enough that they fit.
        stored = {} if self._mode == "w" else dict(self.arrays())
        loose = {
            name: v.astype(object)
            for name, v in variables.items()
            if name in stored and _other_strings(v, stored[name])
        }
        self._is_storing = True
        super().store(variables | loose, *arguments, **keywords)  # type: ignore[no-untyped-call]

    def encode(self, variables: Any, attributes: Any) -> Any:
        # xarray would round and wrap numbers into a stored integer type. Unless it packs them, leave that to the array.
        for name, variable in variables.items():
            is_packed = variable.encoding.keys() & {"scale_factor", "add_offset", "_Unsigned"}
            if self._mode != "w" and name in self.members and variable.dtype.kind in "iuf" and not is_packed:
                variable.encoding = {key: value for key, value in variable.encoding.items() if key != "dtype"}
        return super().encode(variables, attributes)  # type: ignore[no-untyped-call]

    def set_variables(self, variables: Any, check_encoding_set: Any, writer: Any, unlimited_dims: Any = None) -> None:
        for name, variable in variables.items():
            if self._mode != "w" and name in self.members:
                _check_time_units(name, variable, self.members[name])
            if variable.chunks and not variable.encoding.get("chunks"):  # xarray refuses uneven blocks
                variable.encoding = variable.encoding | {"chunks": tuple(max(1, *sizes) for sizes in variable.chunks)}
        super().set_variables(variables, check_encoding_set, writer, unlimited_dims)

    def _create_new_array(self, *, encoding: Any, attrs: Any, **arguments: Any) -> Any:
        # In the one write, so that a resumed run never meets an array without its attributes.
        return super()._create_new_array(encoding=encoding | {"attributes": attrs}, attrs=attrs, **arguments)


class _Appender(_Backend):
    """Grows every array that has the dimension in one write, and changes nothing else."""

    def get_dimensions(self) -> Any:
        # xarray insists on equal lengths, but another appender may come between reading two arrays.
        return {dim: n for _, a in self.arrays() for dim, n in zip(_dimensions(a), a.shape, strict=False)}

    def store(self, variables: Any, *arguments: Any, **keywords: Any) -> None:
        dim = self._append_dim
        if new := sorted(variables.keys() - set(self.array_keys())):
            raise InvalidArgumentError(f"cannot append: the store lacks {new}. Write it once without append_dim")
        growing = {name for name, array in self.arrays() if dim in _dimensions(array)}
        if lacking := sorted(growing - variables.keys()):
            raise InvalidArgumentError(f"cannot append along {dim!r}: the dataset lacks {lacking}, which must grow too")
        super().store(variables, *arguments, **keywords)

    def set_variables(self, variables: Any, check_encoding_set: Any, writer: Any, unlimited_dims: Any = None) -> None:
        blocks = []
        for name, variable in sorted(variables.items()):  # a key belongs to the first array
            stored: Any = self.members[name]
            if self._append_dim in variable.dims:
                _check_time_units(name, variable, stored)
                blocks.append((_cells(variable.data), fast_array(stored), variable.dims.index(self._append_dim)))
            elif not _is_stored(variable, stored):
                if variable.dims == (name,):
                    raise InvalidArgumentError(f"cannot append: the labels of {name!r} differ from the store's")
                raise InvalidArgumentError(
                    f"cannot append: {name!r} differs from the store's, and has no {self._append_dim!r} to grow along. "
                    f"Give it that dimension from the first write on, or keep the store's with drop_vars({name!r})"
                )
        writer.plan.append(blocks, writer.key)


def _cells(data: Any) -> Any:
    return data if is_lazy(data) else np.asarray(data)


def _is_stored(variable: Any, stored: Any) -> bool:
    cells = np.asarray(stored[...])
    if cells.dtype.kind == "f":  # a write would round them too
        variable = variable.astype(cells.dtype)
    return bool(variable.equals(xr.Variable(variable.dims, cells.astype(object) if cells.dtype.kind == "T" else cells)))


def _other_strings(variable: Any, stored: Any) -> bool:
    return variable.dtype.kind in "UT" and stored.dtype.kind in "UT" and variable.dtype != stored.dtype


def _dimensions(array: Any) -> Any:
    return getattr(array.metadata, "dimension_names", None) or array.attrs.get(DIMENSION_KEY, ())


def _check_time_units(name: Hashable, variable: Any, stored: Any) -> None:
    """xarray switches to finer units for times that need them, but the stored array keeps its own."""
    ours, theirs = (str(attributes.get("units", "")) for attributes in (variable.attrs, stored.attrs))
    is_time = " since " in theirs or str(stored.attrs.get("dtype", "")).startswith("timedelta")
    if is_time and ours and ours.split()[0].lower().rstrip("s") != theirs.split()[0].lower().rstrip("s"):
        raise InvalidArgumentError(
            f"{name!r} is stored in whole {theirs!r}, which cannot hold these times: create it with finer units"
        )
