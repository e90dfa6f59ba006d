"""Writing into a job, so that readers see the old data until the last dask block is done."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._store import Job
from zarrjournal._writers import in_place, repeats, steps
from zarrjournal._writers.jobs import abort
from zarrjournal._writers.steps import CLASHES, REFUSALS, Call, OutdatedPlanError
from zarrjournal.errors import ConflictError, JournalError, NoSpaceError, NotFoundError
from zarrjournal.v1 import ops_pb2 as ops


def write(call: Call, rejoined: Job | None = None) -> Any:
    """Write a whole plan into a new job, or the rest of it into an interrupted call's, and commit that."""
    client, plan, request, jobs = call
    plan.encode()
    job = rejoined or jobs.begin()
    try:
        outcome = _reopen(call, job._client) if rejoined else _open(call, job._client)
    except BaseException as error:
        if isinstance(error, JournalError) and error.reason == repeats.KEY_REUSED:
            abort(job)
            return repeats.finish(call, repeats.look_up(call, error), is_compared=False)
        _handle_failure(call, job, error, has_begun=rejoined is not None)
        raise
    if outcome.repeated and not rejoined and not request.combines:
        abort(job)
        return repeats.finish(call, outcome, is_compared=False)
    try:
        copies = steps.lazy_copies(job._client, plan, outcome)
        writes = functools.partial(
            steps.delayed_writes, job._client, copies, plan, request.blocks_per_task, "job" if rejoined else None
        )
        if not request.compute:
            jobs.drop_earlier()
            return writes(functools.partial(_commit, job, _attribute_ops(call, job), client, request.message))
        writes().compute()
        # The attributes come last, so that they are merged with what others have set meanwhile.
        _commit(job, _attribute_ops(call, job), client, None)
    except BaseException as error:
        _handle_failure(call, job, error, has_begun=True)
        raise
    jobs.drop_earlier()
    steps.label_version(client, request.message)
    return steps.landing(outcome)


def write_blocks_later(call: Call) -> Any:
    """Write the opening in place, and return a Delayed that writes the dask blocks into a job and commits it."""
    client, plan, request, jobs = call
    outcome = in_place.write_opening(call)
    job = jobs.begin()
    commit = functools.partial(_commit, job, [], client, request.message)
    copies = steps.lazy_copies(client, plan, outcome)
    return steps.delayed_writes(job._client, copies, plan, request.blocks_per_task, then=commit)


def _open(call: Call, client: Client) -> ops.Outcome:
    # An append's blocks go to where the end is now, so the job must not fit a store in which that has moved.
    layouts = [copy.target.layout for copy in call.plan.appended if not copy.upsert]
    if guards := [layout.resize(layout.shape) for layout in layouts if layout.generation]:
        client.write(guards)
    return steps.write_opening(client, call.plan, call.request.key, attributes=False)


def _reopen(call: Call, client: Client) -> ops.Outcome:
    """Write again what is in memory. The nodes are there, and the key keeps an append from applying twice."""
    copies = [steps.tied(client, copy) for copy in call.plan.copies]
    if call.request.combines:
        return steps.write_cells(client, copies, key=call.request.key)
    steps.write_cells(client, [copy for copy in copies if copy.axis is None])
    for library_write in call.plan.library_writes:
        library_write(client)
    appended = [copy for copy in copies if copy.axis is not None]
    return steps.write_cells(client, appended, key=call.request.key)


def _attribute_ops(call: Call, job: Job) -> list[Part]:
    hierarchy = call.plan.hierarchy
    return hierarchy.attribute_ops(job._client, with_structure=False) if hierarchy else []


def _commit(job: Job, last: Sequence[Part], client: Client, message: str | None) -> None:
    if last:
        job._client.write(last)
    job.commit()
    steps.label_version(client, message)


def _handle_failure(call: Call, job: Job, error: BaseException, *, has_begun: bool) -> None:
    """Keep the job if a resumed call could finish it, or else drop it. Raise another error if that says more."""
    client, plan, request, jobs = call
    is_spool = client.address.mode == "spool"
    if isinstance(error, NotFoundError) and not is_spool and not jobs.is_open(job):
        raise OutdatedPlanError(error) from error  # a call for the same cells took the job for abandoned
    is_resumable = has_begun and not is_spool and call.is_resumable
    if is_resumable and not isinstance(error, (*REFUSALS, *CLASHES, NoSpaceError)):
        error.add_note(
            f"The blocks that are done wait in the job {job.name!r}, and no reader sees them. "
            "The same call with resume=True finishes it, and one without drops it."
        )
        if isinstance(error, Exception):  # Ctrl-C does not wait
            with contextlib.suppress(JournalError):
                jobs.drop_earlier()
        return
    abort(job)
    if isinstance(error, CLASHES) and (plan.appended or not has_begun):
        raise OutdatedPlanError(error, contended=bool(plan.appended)) from error
    if isinstance(error, CLASHES) and error.reason == "job_misfit":
        raise ConflictError(
            f"another writer changed {'/' + request.path!r} while this call ran, so none of it was written: "
            "make the call again"
        ) from error
