"""The writes that carry out a plan: first its opening, with all that is in memory, and then its dask blocks."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from zarrjournal._arrays import cells
from zarrjournal._arrays.cells import Writers
from zarrjournal._arrays.indexing import resolve
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection import writes
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._connection.history import History
from zarrjournal._writers import combining, upserts
from zarrjournal._writers.copy import Copy, Spans, Target, slices
from zarrjournal._writers.jobs import Jobs
from zarrjournal._writers.plan import Plan
from zarrjournal._writers.request import Request
from zarrjournal.errors import (
    AlreadyExistsError,
    ConflictError,
    InvalidArgumentError,
    JournalError,
    OutOfRangeError,
    StaleHandleError,
    UnsupportedError,
)
from zarrjournal.v1 import ops_pb2 as ops

# It stands for the digest of cells that are written after their place was reserved.
_CELLS_TO_COME = b"to come"

# Another writer has changed what the plan rests on.
CLASHES = (AlreadyExistsError, ConflictError, StaleHandleError)
# The same call would fail again, so there is nothing to resume.
REFUSALS = (InvalidArgumentError, UnsupportedError, OutOfRangeError)


class OutdatedPlanError(Exception):
    """Nothing was written, since another writer came first. A new plan may succeed."""

    def __init__(self, cause: JournalError, *, contended: bool = False) -> None:
        self.cause = cause
        self.contended = contended


class Call(NamedTuple):
    client: Client
    plan: Plan
    request: Request
    jobs: Jobs

    @property
    def is_resumable(self) -> bool:
        """Whether the call may be made again after a part of it was written."""
        return self.request.key is not None or not (self.plan.appended or self.request.combines)


def write_opening(client: Client, plan: Plan, key: str | None, *, attributes: bool) -> ops.Outcome:
    """Write the nodes, the append, the cells that are in memory and perhaps the attributes.

    That is one write, unless the plan has library writes, or a new array has a codec that journald lacks.
    Those two need a job to be all or nothing, and outside one the second raises UnsupportedError.
    """
    metadata = [*plan.guards, *(plan.hierarchy.structure_ops() if plan.hierarchy else ())]
    if attributes and plan.hierarchy:
        metadata += plan.hierarchy.attribute_ops(client, with_structure=True)
    try:
        outcome = write_cells(client, plan.copies, metadata, key)
    except UnsupportedError:
        if not (client.job and plan.creates) or plan.appended:
            raise
        client.write(metadata)
        outcome = write_cells(client, [tied(client, copy) for copy in plan.copies])
    for write in plan.library_writes:
        write(client)
    return outcome


def write_cells(
    client: Client, copies: Sequence[Copy], before: Sequence[Part] = (), key: str | None = None
) -> ops.Outcome:
    """Write some ops and the copies that are in memory, and make room for all appended copies, in one write."""
    parts, appended = [*before], [copy for copy in copies if copy.axis is not None]
    if appended:
        parts += upserts.opening(appended) if appended[0].upsert else append_ops(appended, with_cells=True)
    for copy in copies:
        if copy.combining is not None:
            parts += combining.opening(client, copy)
        elif copy.encoded is not None and copy.axis is None:
            layout = copy.target.layout
            parts += cells.assignment(client, layout, resolve(slices(copy.spans), layout.shape), copy.encoded)
    if key is None:
        return client.write(parts) if parts else ops.Outcome()
    digests = {copy.target.layout.path: _CELLS_TO_COME if copy.is_lazy else _digest(copy) for copy in appended}
    digests |= {copy.target.layout.path: combining.digest(copy) for copy in copies if copy.combining and copy.is_lazy}
    return writes.write(client.service, parts, job=client.job, key=key, key_digests=digests)


def append_ops(appended: Sequence[Copy], *, with_cells: bool) -> list[Part]:
    blocks = [(copy.target.layout, copy.axis or 0, copy.encoded if with_cells else None) for copy in appended]
    return cells.append_parts(blocks, appended[0].source.shape[blocks[0][1]])


def tied(client: Client, copy: Copy) -> Copy:
    """Tie a copy to its array, if that was created after the copy was planned."""
    layout = copy.target.layout
    if layout.generation:
        return copy
    described = Layout.of(layout.path, client.describe(layout.path))._replace(dtype=layout.dtype)
    return replace(copy, target=copy.target._replace(layout=described))


def lazy_copies(client: Client, plan: Plan, outcome: ops.Outcome) -> list[Copy]:
    """Return the copies that are left after the opening, at their final places."""
    copies = [tied(client, copy) for copy in plan.copies if copy.is_lazy and 0 not in copy.source.shape]
    return [copy if copy.axis is None or copy.upsert else copy.placed(offset(outcome)) for copy in copies]


def delayed_writes(
    client: Client,
    copies: Sequence[Copy],
    plan: Plan,
    blocks_per_task: int | None,
    done_by: Writers | None = None,
    then: Callable[[], None] | None = None,
) -> Any:
    """Return a Delayed that writes the dask blocks, but for those that the writers `done_by` have written."""
    from zarrjournal._writers.dask import delayed_blocks

    if done_by is not None:
        copies = [replace(copy, holes=copy.find_holes(client, done_by)) for copy in copies]
    work = [(copy, _block_writer(client, copy)) for copy in copies]
    others = [task for bands in plan.bands for task in bands.tasks(client, done_by)]
    return delayed_blocks(work, blocks_per_task, others, then)


def finish_in_place(call: Call, copies: Sequence[Copy], outcome: ops.Outcome, done_by: Writers | None = None) -> Any:
    """Write the dask blocks straight to the store, and return what `to_zarr` returns."""
    client, plan, request, _ = call
    label = functools.partial(label_version, client, request.message)
    if not request.compute:
        return delayed_writes(client, copies, plan, request.blocks_per_task, done_by, label)
    if copies or plan.bands:
        delayed_writes(client, copies, plan, request.blocks_per_task, done_by).compute()
    label()
    return landing(outcome)


def label_version(client: Client, message: str | None) -> None:
    if message is not None:
        History(client).compact(message)


def offset(outcome: ops.Outcome) -> int:
    return outcome.appended[0].start if outcome.appended else 0


def landing(outcome: ops.Outcome) -> slice | None:
    return slice(offset(outcome), offset(outcome) + outcome.appended[0].count) if outcome.appended else None


def _digest(copy: Copy) -> bytes:
    assert copy.encoded is not None
    layout, digest = copy.target.layout, hashlib.sha256(repr(copy.encoded.shape).encode())
    if layout.item_size:
        digest.update(copy.encoded.astype(layout.wire_dtype, copy=False).ravel().view("u1").data)
    else:
        digest.update(layout.encode(copy.encoded))
    return digest.digest()


def _block_writer(client: Client, copy: Copy) -> Callable[[Sequence[Spans], Sequence[Any]], None]:
    if copy.combining:
        return functools.partial(combining.write_blocks, client, copy.target, copy.combining)
    if copy.upsert:
        return functools.partial(upserts.write_blocks, client, copy.target, copy.upsert)
    return functools.partial(_write_blocks, client, copy.target)


def _write_blocks(client: Client, target: Target, places: Sequence[Spans], blocks: Sequence[Any]) -> None:
    array = target.array(client)
    if len(blocks) == 1:
        array[slices(places[0])] = target.encode(blocks[0], places[0])
        return
    with array.buffered() as writer:
        for spans, block in zip(places, blocks, strict=True):
            writer[slices(spans)] = target.encode(block, spans)
