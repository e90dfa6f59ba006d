"""The plan for a Dataset, a DataArray or a DataTree: what becomes of each variable in each group."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import xarray as xr
import zarr
from xarray.backends.api import DATAARRAY_NAME, DATAARRAY_VARIABLE
from xarray.backends.zarr import DIMENSION_KEY
from zarr.errors import GroupNotFoundError

from zarrjournal._hook.store import layout_of
from zarrjournal._store import JournalStore
from zarrjournal._writers import combining, upserts
from zarrjournal._writers.copy import Copy
from zarrjournal._writers.hierarchy import Hierarchy, ancestors, check_write_empty_chunks
from zarrjournal._writers.modes import make_room
from zarrjournal._writers.plan import Expectation, Plan
from zarrjournal._writers.request import Request
from zarrjournal._writers.xarray import chunking, masks, regions, times
from zarrjournal._writers.xarray.conventions import ATTRIBUTES
from zarrjournal._writers.xarray.targets import Targets, in_order_of
from zarrjournal._writers.xarray.variables import Variable, dimensions, variables_of
from zarrjournal.errors import InvalidArgumentError, JournalError

_OPTIONS = {
    "encoding",
    "chunks",
    "shards",
    "consolidated",
    "zarr_format",
    "write_empty_chunks",
    "write_inherited_coords",
}
# These ask for writes that are safe whatever the chunks, as all are here.
_FULFILLED_OPTIONS = {"safe_chunks", "align_chunks"}


class _Node(NamedTuple):
    path: str
    variables: list[Variable]
    attributes: dict[str, Any]
    encodings: Mapping[str, Any]


def plan_groups(data: Any, store: JournalStore, request: Request) -> Plan:
    options = request.options
    if unknown := options.keys() - _OPTIONS - _FULFILLED_OPTIONS:
        raise InvalidArgumentError(f"unknown options {sorted(unknown)}: for xarray there are {sorted(_OPTIONS)}")
    check_write_empty_chunks(options.get("write_empty_chunks"))
    hierarchy = Hierarchy(store, options.get("zarr_format"))
    plan = Plan(hierarchy, is_whole=request.mode in ("w", "w-"))
    make_room(plan, request, [request.path], lambda path: FileExistsError(f"{'/' + path!r} exists in {store}"))

    nodes = _nodes(data, hierarchy, request)
    variables = [variable for node in nodes for variable in node.variables]
    dims = {dim for variable in variables for dim in variable.dims}
    if request.append_dim is not None and request.append_dim not in dims:
        raise InvalidArgumentError(
            f"{request.dim_option} is {request.append_dim!r}, but the data's dimensions are {sorted(dims)}: "
            "expand_dims() adds one"
        )
    region = None if request.region is None else regions.checked(request.region, dims)
    grids = {
        name: chunking.by_dimension(name, options[name], variables)
        for name in chunking.GRID
        if options.get(name) is not None
    }
    groups: dict[str, _Group] = {}
    for node in nodes:
        parent = next((groups[path] for path in ancestors(node.path) if path in groups), None)
        groups[node.path] = _Group(
            plan, request, node, Targets(hierarchy, node.path, node.encodings, grids), region, parent
        )
        groups[node.path].add()

    written = {variable.path for variable in variables}
    if request.upserts:  # journald knows whether a label is new, and so whether all arrays must grow
        upserts.apply_to(plan, str(request.append_dim))
    elif request.append_dim is not None:
        _check_append(plan, hierarchy, request, written)
    elif plan.continues and request.mode == "w":
        others = sorted({array.path for array in hierarchy.arrays_below(request.path)} - written)
        if others:
            raise InvalidArgumentError(f"cannot resume: the data lacks {others}. To start again, leave resume out")
    changes_metadata = request.mode != "r+" and (request.append_dim is None or plan.creates)
    if options.get("consolidated") or (changes_metadata and options.get("consolidated") is None):
        hierarchy.require_group("")
        hierarchy.consolidate()
    combining.apply_to(plan, request, None if request.where is None else masks.by_dimension(request.where, data, plan))
    return plan


def _nodes(data: Any, hierarchy: Hierarchy, request: Request) -> list[_Node]:
    """Return the groups to write, each after its parent."""
    encoding = request.options.get("encoding") or {}
    if not isinstance(data, xr.DataTree):
        return [_Node(request.path, *variables_of(_as_dataset(data), request.path), encoding)]
    if unknown := encoding.keys() - set(data.groups):
        raise InvalidArgumentError(f"the encoding names {sorted(unknown)}, but the tree's groups are {data.groups}")
    inherit = request.options.get("write_inherited_coords", False)
    nodes = []
    for relative, node in data.subtree_with_keys:
        path = request.path if node is data else hierarchy.join(request.path, relative)
        dataset = node.to_dataset(inherit=inherit or node is data)
        nodes.append(_Node(path, *variables_of(dataset, path), encoding.get(node.path, {})))
    return nodes


def _as_dataset(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if isinstance(data, xr.Dataset):
        return data
    if data.name is None:
        return data.to_dataset(name=DATAARRAY_VARIABLE)
    if data.name in data.coords or data.name in data.dims:
        return data.to_dataset(name=DATAARRAY_VARIABLE).assign_attrs({DATAARRAY_NAME: data.name})
    return data.to_dataset()


class _Group:
    """Adds one group's variables to the plan."""

    def __init__(
        self,
        plan: Plan,
        request: Request,
        node: _Node,
        targets: Targets,
        region: dict[str, Any] | None,
        parent: "_Group | None",
    ) -> None:
        self._plan, self._request, self._node, self._targets, self._region = plan, request, node, targets, region
        self._hierarchy = targets.hierarchy
        self._arrays = self._hierarchy.arrays(node.path)
        # The stored length of each dimension, and an array that has it. The group's own come before its ancestors'.
        self._lengths: dict[str, tuple[int, zarr.Array[Any]]] = {}
        for array in self._arrays.values():
            for dim, length in zip(dimensions(array), array.shape, strict=False):
                known = self._lengths.get(dim)
                # A level of a pyramid has its image's dimensions, but shorter.
                if known is None or known[0] == length or not self._hierarchy.is_level(array.path):
                    self._lengths[dim] = length, array
        # The labels that come with the data, with those that a tree's node inherits.
        self._own_indexes = {variable.name: variable for variable in node.variables if variable.is_index}
        self._indexes: dict[str, Variable] = (parent._indexes if parent else {}) | self._own_indexes
        self._starts: dict[str, int] = {}
        self._guarded: set[str] = set()

    def add(self) -> None:
        request, node, hierarchy = self._request, self._node, self._hierarchy
        self._targets.check_encodings(node.variables)
        is_new = hierarchy.node(node.path) is None
        if is_new and (request.mode == "r+" or (self._region is not None and node.path == request.path)):
            error = GroupNotFoundError(f"there is no group at {'/' + node.path!r} in {hierarchy.store}")
            error.add_note('region and mode "r+" write into what exists: first write once without them.')
            raise error
        dim = str(request.append_dim)
        if node.path == request.path and dim in self._lengths and dim not in self._arrays:
            self._refuse_to_outgrow(self._inherited_index(dim))
        hierarchy.require_group(node.path)
        if request.mode != "r+" and (is_new or request.append_dim is None):
            hierarchy.update_attributes(node.path, _with_coordinates_kept(node.attributes))
        # Labels come first, so that a refusal names the cause and not a variable that suffers from it.
        for variable in sorted(node.variables, key=lambda each: (not each.is_index, each.name)):
            if isinstance(hierarchy.members(node.path).get(variable.name), zarr.Group):
                raise InvalidArgumentError(f"{'/' + variable.path!r} is a group in the store: rename the variable")
            if variable.name in self._arrays:
                self._add_to_existing(variable, self._arrays[variable.name])
            else:
                self._add_new(variable)

    def _refuse_to_outgrow(self, labels: zarr.Array[Any] | None) -> None:
        if labels is not None and self._request.append_dim is not None:
            raise InvalidArgumentError(
                f"cannot append to {'/' + self._node.path!r} alone, since it has the labels {'/' + labels.path!r}: "
                "append a DataTree to the group that holds them"
            )

    def _add_to_existing(self, variable: Variable, array: zarr.Array[Any]) -> None:
        request, plan = self._request, self._plan
        variable = in_order_of(variable, array)
        copy = self._copy(variable, array)
        if plan.continues:
            self._targets.check_type(variable, array)
        is_static = copy.axis is None if request.append_dim is not None else self._is_outside_region(variable)
        if copy.axis is not None or not (variable.is_coordinate or is_static):
            plan.copies.append(copy)
        elif variable.is_coordinate or request.mode != "a-":
            self._expect(variable, array, copy)
        if request.mode != "r+" and request.append_dim is None and self._region is None:
            self._hierarchy.update_attributes(array.path, _descriptions(variable))

    def _add_new(self, variable: Variable) -> None:
        request = self._request
        inherited = self._inherited_index(variable.name) if variable.is_index else None
        if inherited is not None and variable.name != request.append_dim:
            self._expect(variable, inherited, self._copy(replace(variable, path=inherited.path), inherited))
        if variable.is_index and (request.mode == "r+" or request.append_dim is not None or self._region is not None):
            is_for_region = self._region is not None and (request.mode == "r+" or variable.name in self._lengths)
            if is_for_region or (inherited is not None and variable.name != request.append_dim):
                return  # these labels only say where the data belongs
        if request.mode == "r+" or (request.append_dim is not None and request.append_dim in self._lengths):
            lacking = sorted(each.name for each in self._node.variables if each.name not in self._arrays)
            raise InvalidArgumentError(
                f"the store lacks {lacking} in {'/' + self._node.path!r}: leave them out with drop_vars(), "
                f'or first add them with mode "a", and neither region nor {request.dim_option}'
            )
        shape, start = [], []
        for dim, length in zip(variable.dims, variable.data.shape, strict=True):
            stored_length = self._stored_length(dim)
            start.append(0 if stored_length is None else self._start(variable, dim, stored_length))
            shape.append(length if stored_length is None else stored_length)
            # If another writer appends meanwhile, the new array would be too short.
            if dim in self._lengths and dim not in self._guarded:
                self._guarded.add(dim)
                layout = layout_of(self._lengths[dim][1])
                self._plan.guards.append(layout.resize(layout.shape))
        self._plan.copies.append(self._targets.create(variable, tuple(shape), tuple(start), self._axis(variable)))

    def _copy(self, variable: Variable, array: zarr.Array[Any]) -> Copy:
        start = tuple(
            self._start(variable, dim, length) for dim, length in zip(variable.dims, array.shape, strict=True)
        )
        target = self._targets.existing(variable, array, self._axis(variable))
        return Copy(variable.data, target, start, self._axis(variable), variable.is_coordinate)

    def _expect(self, variable: Variable, array: zarr.Array[Any], copy: Copy) -> None:
        # Other tools do not store a chunk that is all fill value, so labels such as [0] can look unwritten.
        may_be_template = not variable.is_index and variable.dims != () and self._request.append_dim is None
        stored = self._targets.convention(array)
        fills = may_be_template or (
            array.fill_value is not None and stored.reads_as_missing(array.fill_value, variable.sample)
        )
        self._plan.expectations.append(
            Expectation(
                copy, fills, functools.partial(_disagreement, variable.name, array.path, self._advice(variable))
            )
        )

    def _advice(self, variable: Variable) -> tuple[str, str]:
        name, request = variable.name, self._request
        if self._plan.continues:
            return (
                "cannot resume: {} differs from the interrupted call's",
                'To start again, give mode "w" without resume',
            )
        if variable.is_index:
            return "the labels of {} differ from the store's", (
                f"Align the data with sel() or reindex(), or write by position with drop_vars({name!r})"
            )
        if variable.is_coordinate:
            return "the coordinate {} differs from the store's", (
                f"Keep the store's with drop_vars({name!r}), or overwrite it with reset_coords({name!r})"
            )
        along = f"{request.append_dim!r} to grow along" if request.append_dim is not None else "dimension of the region"
        return "{} differs from the store's, and has no " + along.replace("{", "{{").replace("}", "}}"), (
            f"Give it that dimension from the first write on, or keep the store's with drop_vars({name!r})"
        )

    def _axis(self, variable: Variable) -> int | None:
        dim = self._request.append_dim
        if variable.dims.count(str(dim)) > 1:
            raise InvalidArgumentError(f"{'/' + variable.path!r} has {dim!r} twice, and cannot grow: rename one")
        return variable.dims.index(dim) if dim in variable.dims else None

    def _is_outside_region(self, variable: Variable) -> bool:
        return bool(self._region) and not (self._region or {}).keys() & set(variable.dims)

    def _start(self, variable: Variable, dim: str, stored_length: int) -> int:
        """Return where a variable lands along a dimension. Outside a region or an append, it must fill it."""
        length, part = variable.sizes[dim], (self._region or {}).get(dim)
        if dim == self._request.append_dim:
            return 0
        if isinstance(part, slice):
            return regions.start_of_slice(dim, part, length, stored_length)
        array = self._arrays[dim] if dim in self._arrays else self._inherited_index(dim)
        if part == "auto" and dim in self._indexes and array is not None and dimensions(array) == (dim,):
            if dim not in self._starts:
                labels = self._indexes[dim]
                encoding = self._targets.existing(replace(labels, path=array.path), array).encoding
                self._starts[dim] = regions.start_of_labels(dim, labels.data, encoding, array)
            if self._starts[dim] + length <= stored_length:
                return self._starts[dim]
        elif length == stored_length:
            return 0
        if self._plan.continues:
            way_out = 'the shape has changed, so start again with mode "w" and without resume'
        elif part == "auto":
            way_out = "without labels on both sides, give the region as a slice"
        else:
            way_out = 'give region to write a part, append_dim to add to it, or mode "w" to replace the group'
        raise InvalidArgumentError(
            f"{'/' + variable.path!r} has {length} along {dim!r}, but the store has {stored_length}: {way_out}"
        )

    def _stored_length(self, dim: str) -> int | None:
        if dim == self._request.append_dim:
            return None
        if dim in self._lengths:
            return self._lengths[dim][0]
        inherited = self._inherited_index(dim)
        return None if inherited is None else inherited.shape[0]

    def _inherited_index(self, dim: str) -> zarr.Array[Any] | None:
        """Return the labels in a group above that apply to this one, as they do in a DataTree."""
        if dim in self._own_indexes and dim not in self._lengths and self._region is None:
            return None  # the dimension is new to this group, and comes with labels of its own
        for path in ancestors(self._node.path):
            array = self._hierarchy.node(f"{path}/{dim}".lstrip("/")) if "/" not in dim else None
            if isinstance(array, zarr.Array) and dimensions(array) == (dim,):
                return array if self._lengths.get(dim, array.shape)[0] == array.shape[0] else None
        return None


def _check_append(plan: Plan, hierarchy: Hierarchy, request: Request, written: set[str]) -> None:
    """Object to an append that would leave some arrays of its dimension behind."""
    dim = str(request.append_dim)
    if len(counts := {copy.source.shape[copy.axis or 0] for copy in plan.appended}) > 1:
        raise InvalidArgumentError(f"the groups would grow by {sorted(counts)} along {dim!r}: append to each by itself")

    def sharing(path: str, *, is_top: bool) -> list[str]:
        arrays = hierarchy.arrays(path)
        if dim in arrays and not is_top:
            return []
        paths = [array.path for array in arrays.values() if dim in dimensions(array)]
        if dim in arrays or not is_top:  # the groups below inherit the labels
            groups = (member for member in hierarchy.members(path).values() if isinstance(member, zarr.Group))
            paths += [below for group in groups for below in sharing(group.path, is_top=False)]
        return paths

    growing = {copy.target.layout.path.rpartition("/")[0] for copy in plan.appended}
    others = {path for group in growing for path in sharing(group, is_top=True)} - written
    if lacking := sorted(path for path in others if not hierarchy.is_level(path)):
        names = [path.removeprefix(request.path).lstrip("/") for path in lacking]
        plan.objection = InvalidArgumentError(
            f"cannot append along {dim!r}: the data lacks {names}, which must grow too"
        )


def _disagreement(name: str, path: str, advice: tuple[str, str], difference: str) -> JournalError:
    where = f" in {'/' + path.rpartition('/')[0]!r}" if "/" in path else ""
    return InvalidArgumentError(f"{advice[0].format(repr(name))}{where}: {difference}. {advice[1]}")


def _descriptions(variable: Variable) -> dict[str, Any]:
    """Return the attributes to merge into an existing array's. They are those that leave its cells' meaning alone."""
    fixed = {*ATTRIBUTES, DIMENSION_KEY} - (
        set() if times.counts_dates(variable.attributes.get("units")) else {"units"}
    )
    attributes = {name: value for name, value in variable.attributes.items() if name not in fixed}
    if variable.data.dtype.kind in "mMO":
        attributes.pop("units", None)
    if variable.is_coordinate:  # it only comes along, so what the store says of it stands
        return {name: _unless_there(value) for name, value in attributes.items()}
    return _with_coordinates_kept(attributes)


def _unless_there(value: Any) -> Callable[[Any], Any]:
    return lambda old: value if old is None else old


def _with_coordinates_kept(attributes: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(names := attributes.get("coordinates"), str):
        return attributes
    return attributes | {"coordinates": lambda old: " ".join(dict.fromkeys(f"{old or ''} {names}".split()))}
