"""`where` for xarray's data: a DataArray, which is matched to each variable by the names of its dimensions."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from zarrjournal._writers.copy import Copy
from zarrjournal._writers.plan import Plan
from zarrjournal._writers.xarray.variables import dimensions
from zarrjournal.errors import InvalidArgumentError


def by_dimension(where: Any, data: Any, plan: Plan) -> Callable[[Copy], Any]:
    """Return what gives the mask the axes of a copy's array."""
    if not isinstance(where, xr.DataArray):
        raise InvalidArgumentError(f"for xarray's data, where is a DataArray, and not {type(where).__name__}")
    for part in [node.dataset for node in data.subtree] if isinstance(data, xr.DataTree) else [data]:
        try:
            xr.align(part, where, join="exact", copy=False)
        except ValueError as error:
            raise InvalidArgumentError(f"where does not have the data's labels: {error}") from None

    def arranged(copy: Copy) -> Any:
        assert plan.hierarchy is not None
        path = copy.target.layout.path
        created = plan.hierarchy.created
        array: Any = created[path] if path in created else plan.hierarchy.node(path)
        dims = dimensions(array)
        if lacking := sorted(map(str, set(where.dims) - set(dims))):
            raise InvalidArgumentError(
                f"{copy.target.name} lacks the dimensions {lacking} of where: write it by itself"
            )
        return where.variable.set_dims(dims).data

    return arranged
