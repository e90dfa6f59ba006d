"""Comparing data with the cells that the store has, before anything is written."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zarrjournal._connection.client import Client
from zarrjournal._writers.copy import Boxes, Copy, Spans, Target, clipped, count_cells, slices
from zarrjournal._writers.encoding import first
from zarrjournal._writers.plan import Expectation
from zarrjournal.errors import JournalError, UnsupportedError


def check(client: Client, expectations: Sequence[Expectation], blocks_per_task: int | None) -> list[Copy]:
    """Raise the first refusal, or else return the copies that fill what nobody has written."""
    fillers, lazy = [], []
    for copy, fills_holes, refusal in expectations:
        if 0 in copy.source.shape:
            continue
        holes = _holes(client, copy) if fills_holes else None
        if holes is not None and len(holes):
            fillers.append(replace(copy, holes=holes))
            if count_cells(holes) == copy.source.size:
                continue
        compare = functools.partial(_compare, client, copy.target, holes, refusal)
        if copy.is_lazy:
            lazy.append((copy, compare))
        else:
            compare([copy.spans], [copy.source])
    if lazy:
        from zarrjournal._writers.dask import delayed_blocks

        delayed_blocks(lazy, blocks_per_task).compute()
    return fillers


def _holes(client: Client, copy: Copy) -> Boxes:
    try:
        return copy.find_holes(client)
    except UnsupportedError:
        if client.address.mode != "spool":
            raise
        # Spooled writes cannot be read back, and the newest version lacked some of these cells when they were made.
        return np.array([copy.spans], np.int64).reshape(1, -1, 2)


def _compare(
    client: Client,
    target: Target,
    holes: Boxes | None,
    refusal: Callable[[str], JournalError],
    places: Sequence[Spans],
    blocks: Sequence[Any],
) -> None:
    for spans, block in zip(places, blocks, strict=True):
        values, corner = target.values(block, spans), np.array([start for start, _ in spans], np.int64)
        cells = np.asarray(target.array(client)[slices(spans)], target.layout.dtype)
        written = np.ones(cells.shape, bool)
        for hole in () if holes is None else clipped(holes, spans):
            written[slices(tuple(hole - corner[:, None]))] = False
        differs = np.zeros(cells.shape, bool)
        differs[written] = target.encoding.differs(values[written], cells[written])
        if differs.any():
            index = (np.argwhere(differs)[0] + corner).tolist()
            stored = target.encoding.decode(cells[differs][:1], values)
            raise refusal(
                f"the data has {first(values, differs)} where the store has {first(stored, np.ones(1, bool))}"
                + (f", at index {index}" if index else "")
            )
