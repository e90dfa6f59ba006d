"""`to_zarr` with `combine` or `where`.

To combine a block twice gives a wrong result, and dask may run a task twice. So each block is a write with a key
of its own, made of the call's key and the block's place. The call's first write takes the call's key itself.
"""

import contextlib
import hashlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarrjournal._arrays import cells
from zarrjournal._arrays.combining import Mask, Operator, blank, check_mask
from zarrjournal._arrays.indexing import resolve
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._connection.writes import Pipeline
from zarrjournal._writers.copy import Combining, Copy, Spans, Target, is_lazy, sized, slices
from zarrjournal._writers.plan import Plan
from zarrjournal._writers.request import Request
from zarrjournal.errors import InvalidArgumentError


@dataclass
class _MaskedBlock:
    values: Any
    where: Any


def apply_to(plan: Plan, request: Request, mask_of: Callable[[Copy], Any] | None = None) -> None:
    """Make all of a plan's copies but its labels combine. `mask_of` arranges the request's mask for one of them."""
    if not request.combines:
        return
    for at, copy in enumerate(plan.copies):
        if copy.is_label:
            continue
        if request.combine is not None and not copy.target.encoding.keeps_values(copy.source.dtype):
            raise InvalidArgumentError(
                f"cannot combine with {copy.target.name}, whose cells are packed, count times or mark missing values: "
                "combine in an array of plain numbers, and convert that afterwards"
            )
        source, where = copy.source, None
        if request.where is not None:
            source, where = _with_mask(copy, mask_of(copy) if mask_of else request.where)
        combining = Combining(request.combine, request.key or request.token, request.key is not None, where)
        encoded = None if is_lazy(source) else copy.encoded
        plan.copies[at] = replace(copy, source=source, encoded=encoded, combining=combining)
        plan.traits.append((request.combine, request.where is None, source.chunks if is_lazy(source) else None))


def _with_mask(copy: Copy, where: Any) -> tuple[Any, Mask | None]:
    """Return a source and its mask, or else a dask array whose blocks hold both."""
    source = copy.source
    where = sized(where, "where") if is_lazy(where) else np.asanyarray(where)
    check_mask(where, source.shape)
    if not (copy.is_lazy or is_lazy(where)):
        return source, np.broadcast_to(where, source.shape)
    da = sys.modules["dask.array"]
    where = da.broadcast_to(where, source.shape) if is_lazy(where) else np.broadcast_to(where, source.shape)
    chunks = source.chunks if copy.is_lazy else where.chunks
    both = [
        each.rechunk(chunks) if is_lazy(each) else da.from_array(each, chunks, name=False) for each in (source, where)
    ]
    return da.map_blocks(_MaskedBlock, *both, meta=np.empty((0,) * source.ndim, source.dtype)), None


def opening(client: Client, copy: Copy) -> list[Part]:
    """Return a copy's share of the call's first write: its cells if they are in memory, or else a write of none."""
    assert copy.combining is not None
    layout, operator = copy.target.layout, copy.combining.operator
    if copy.encoded is not None:
        return _parts(client, layout, copy.spans, copy.encoded, operator, copy.combining.where)
    if 0 in copy.source.shape:
        return []
    # With this, journald files the call's key, and refuses a type that does not combine before any block is computed.
    corner = tuple((start, start + 1) for start in copy.start)
    return _parts(client, layout, corner, blank((), layout.dtype), operator, np.array(False))


def digest(copy: Copy) -> bytes:
    """Return what a repeated call with dask blocks must agree in, or else its blocks would have other keys."""
    assert copy.combining is not None
    places = [[*map(int, lengths)] for lengths in (copy.start, *copy.source.chunks)]
    return hashlib.sha256(repr((copy.combining.operator, places)).encode()).digest()


def write_blocks(
    client: Client, target: Target, combining: Combining, places: Sequence[Spans], blocks: Sequence[Any]
) -> None:
    # Only a key that the caller gave is compared with its data: dask may compute a block anew with other rounding.
    digests = {} if combining.is_compared else {target.layout.path: b""}
    with contextlib.closing(Pipeline(client.service, client.job)) as pipeline:
        for spans, block in zip(places, blocks, strict=True):
            values, where = block, None
            if isinstance(block, _MaskedBlock):
                values, where = block.values, target.values(block.where, spans)
            encoded = target.encode(values, spans, where)
            if parts := _parts(client, target.layout, spans, encoded, combining.operator, where):
                pipeline.send(parts, key=f"{combining.key} {[start for start, _ in spans]}", key_digests=digests)
        pipeline.drain()


def _parts(
    client: Client, layout: Layout, spans: Spans, encoded: NDArray[Any], operator: Operator | None, where: Mask | None
) -> list[Part]:
    return cells.assignment(client, layout, resolve(slices(spans), layout.shape), encoded, operator, where)
