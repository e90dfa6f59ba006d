"""Writing by label. A plan is made as for an append, and journald then gives each label its place."""

import posixpath
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarrjournal._arrays import cells
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._writers.copy import Copy, Spans, Target, Upsert
from zarrjournal._writers.hierarchy import ancestors
from zarrjournal._writers.plan import Plan
from zarrjournal.errors import InvalidArgumentError
from zarrjournal.v1 import ops_pb2 as ops


def apply_to(plan: Plan, dim: str) -> None:
    """Tie each appended copy to the labels of its group, or of the nearest one above it that has some."""
    upserts = {}
    for copy in plan.appended:
        group, name = posixpath.split(path := copy.target.layout.path)
        if name == dim and copy.source.ndim == 1:
            if np.ma.is_masked(copy.source) or (copy.source != copy.source).any():
                raise InvalidArgumentError(f"a label of {dim!r} is NaN or NaT, which has no place in an order")
            upserts[group] = Upsert(secrets.randbits(64) | 1, path)

    def tied(copy: Copy) -> Copy:
        for group in ancestors(copy.target.layout.path):
            if group in upserts:
                return replace(copy, upsert=upserts[group])
        raise InvalidArgumentError(
            f"upsert_dim writes by label, but {copy.target.name} has no labels for {dim!r}: "
            "give it some with assign_coords(), or use append_dim"
        )

    plan.copies = [copy if copy.axis is None else tied(copy) for copy in plan.copies]


def opening(copies: Sequence[Copy]) -> list[Part]:
    """Return the ops that place the labels of some copies, and write those copies that are in memory."""
    parts = []
    for labels in copies:
        upsert, layout = labels.upsert, labels.target.layout
        if upsert is None or upsert.labels != layout.path:
            continue
        assert labels.encoded is not None
        sharing = [labels, *(copy for copy in copies if copy.upsert == upsert and copy is not labels)]
        targets = [ops.Append.Target(array=copy.target.layout.ref, axis=copy.axis) for copy in sharing]
        data = labels.encoded.astype(layout.wire_dtype).tobytes() if layout.item_size else layout.encode(labels.encoded)
        op = ops.Upsert(targets=targets, count=len(labels.encoded), labels=data, id=upsert.id)
        parts.append(Part(ops.Op(upsert=op), points_size=len(data)))
        for copy in sharing:
            if copy.encoded is not None:
                parts += _cells(copy.target, upsert, copy.spans, copy.encoded)
    return parts


def write_blocks(
    client: Client, target: Target, upsert: Upsert, places: Sequence[Spans], blocks: Sequence[Any]
) -> None:
    """Write dask blocks into the job that holds their upsert."""
    encoded = ((spans, target.encode(block, spans)) for spans, block in zip(places, blocks, strict=True))
    client.write([part for spans, values in encoded for part in _cells(target, upsert, spans, values)])


def _cells(target: Target, upsert: Upsert, spans: Spans, values: NDArray[Any]) -> list[Part]:
    parts = cells.appended_cells(target.layout, tuple(start for start, _ in spans), values)
    for part in parts:
        part.op.put_cells.upsert = upsert.id
    return parts
