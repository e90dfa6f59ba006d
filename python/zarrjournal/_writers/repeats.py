"""An append whose key was used before. It adds nothing, fills what the first left empty, and refuses other data."""

import functools
import os
from dataclasses import replace
from typing import Any

from zarrjournal._arrays.cells import missing
from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._store import Job
from zarrjournal._writers import expectations, steps
from zarrjournal._writers.jobs import abort
from zarrjournal._writers.plan import Expectation
from zarrjournal._writers.steps import Call
from zarrjournal.errors import ConflictError, InvalidArgumentError, JournalError
from zarrjournal.v1 import ops_pb2 as ops

KEY_REUSED = "key_reused"


def look_up(call: Call, refusal: JournalError) -> ops.Outcome:
    """Return the outcome of the append that had the call's key, or raise `refusal` if there was none."""
    client, appended, key = call.client, call.plan.appended, call.request.key
    if key is None or not appended:
        raise refusal
    parts = steps.append_ops(appended, with_cells=False)  # without cells, an append matches any data
    if refusal.reason == KEY_REUSED:
        return client.write(parts, key)
    if (outcome := earlier_outcome(client, parts, key, JournalError)) is None:
        raise refusal
    return outcome


def earlier_outcome(
    client: Client, parts: list[Part], key: str, misfit: type[Exception] | tuple[type[Exception], ...]
) -> ops.Outcome | None:
    """Return the outcome of the write that this one would repeat. The errors `misfit` say that there is none."""
    # With a new key the write would apply, so it is tried in a job that is never committed.
    trial = Job(client._replace(job=0), f"to_zarr key {os.urandom(8).hex()}", commit=False, disposable=True)
    try:
        outcome = trial._client.write(parts, key)
    except misfit:
        return None
    finally:
        abort(trial)
    return outcome if outcome.repeated else None


def finish(call: Call, first: ops.Outcome, *, is_compared: bool) -> Any:
    """Finish the first append. `is_compared` says that journald has found the same digests for all the cells."""
    client, plan, request, _ = call
    if not first.appended:
        raise InvalidArgumentError(f"the key {request.key!r} was used for a write that did not append: choose another")
    if first.shifted:  # The rows are no longer where the first append put them.
        if not is_compared and any(missing(client, steps.tied(client, copy).target.layout) for copy in plan.appended):
            raise ConflictError(
                f"the key {request.key!r} was used before a drop or an insertion, so the cells that are missing "
                "cannot be told from that append's: write the data with upsert_dim"
            )
        return steps.finish_in_place(call, [], first)
    expected, fillers = [], []
    for copy in plan.appended:
        copy = steps.tied(client, copy).placed(steps.offset(first))
        if is_compared or (request.resume and copy.is_lazy):  # a resumed call computes no block twice
            if len(holes := copy.find_holes(client)):
                fillers.append(replace(copy, holes=holes))
        else:
            expected.append(Expectation(copy, True, functools.partial(_other_data, request.key, copy.target.name)))
    fillers += expectations.check(client, expected, request.blocks_per_task)
    steps.write_cells(client, [copy.with_cells() for copy in fillers])
    call.jobs.drop_earlier()
    return steps.finish_in_place(call, [copy for copy in fillers if copy.is_lazy], first)


def _other_data(key: str | None, name: str, difference: str) -> JournalError:
    error = ConflictError(
        f"the key {key!r} was used to append other data to {name}: {difference}. "
        "To correct that data, write it to its region, with no key"
    )
    error.reason, error.details = KEY_REUSED, {"key": str(key)}
    return error
