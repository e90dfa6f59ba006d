"""Writing without a job: one write for all that is in memory, and then each dask block as it comes."""

from typing import Any

from zarrjournal._arrays.cells import Writers
from zarrjournal._writers import repeats, steps
from zarrjournal._writers.jobs import abort
from zarrjournal._writers.steps import CLASHES, REFUSALS, Call, OutdatedPlanError
from zarrjournal.errors import JournalError, UnsupportedError
from zarrjournal.v1 import ops_pb2 as ops


def write(call: Call) -> Any:
    plan = call.plan
    try:
        outcome = write_opening(call)
    except JournalError as error:
        if error.reason != repeats.KEY_REUSED:
            raise
        return repeats.finish(call, repeats.look_up(call, error), is_compared=False)
    if outcome.repeated and not call.request.combines:  # a combining call's blocks have keys of their own
        return repeats.finish(call, outcome, is_compared=not plan.lazy_sources)
    if not plan.lazy_sources:
        return steps.finish_in_place(call, [], outcome)
    try:
        return steps.finish_in_place(call, steps.lazy_copies(call.client, plan, outcome), outcome)
    except BaseException as error:
        if (call.is_resumable and not isinstance(error, REFUSALS)) or not _take_back(call, outcome):
            error.add_note(f"Part of the data was written. {_way_out(call)}")
        raise


def _way_out(call: Call) -> str:
    if call.is_resumable:
        return "The same call with resume=True writes the rest."
    if call.request.combine is not None:
        return "The same call would combine that part again. Only a call with a key can be repeated."
    return "missing() lists the rest."


def resume(call: Call) -> Any:
    """Write the blocks that hold a cell which the journal did not see written."""
    client, plan = call.client, call.plan
    done_by: Writers = "job" if client.job else "journal"
    if call.request.mode == "w-":  # such a call overwrites nothing, from memory either
        done = {id(copy) for copy in plan.copies_to_old_arrays if not len(copy.find_holes(client, done_by))}
        plan.copies = [copy for copy in plan.copies if id(copy) not in done]
    outcome = write_opening(call)
    return steps.finish_in_place(call, steps.lazy_copies(client, plan, outcome), outcome, done_by)


def write_opening(call: Call) -> ops.Outcome:
    """Write all but the dask blocks, or nothing."""
    call.plan.encode()
    try:
        outcome = _write_at_once(call)
    except CLASHES as clash:
        if clash.reason == repeats.KEY_REUSED:
            raise
        raise OutdatedPlanError(clash) from clash
    call.jobs.drop_earlier()
    return outcome


def _write_at_once(call: Call) -> ops.Outcome:
    client, plan, request, jobs = call
    if client.job or not plan.library_writes:
        try:
            return steps.write_opening(client, plan, request.key, attributes=True)
        except UnsupportedError:
            if client.job or plan.appended or not plan.creates:
                raise
    job = jobs.begin(for_blocks=False)
    try:
        outcome = steps.write_opening(job._client, plan, request.key, attributes=True)
        job.commit()
    except BaseException:
        abort(job)
        raise
    return outcome


def _take_back(call: Call, outcome: ops.Outcome) -> bool:
    """Remove what a call has added, and report whether the store is then as it was."""
    client, plan, request, _ = call
    if plan.removed or request.key is not None:  # a key cannot be taken back, and stands for its place
        return False
    if request.combines or request.upserts:  # others may have combined with its new arrays, or it has replaced rows
        return False
    start, shrinks = steps.offset(outcome), []
    try:
        for copy in plan.appended:
            layout = steps.tied(client, copy).target.layout
            before = tuple(start if axis == copy.axis else n for axis, n in enumerate(layout.shape))
            after = tuple(n + copy.source.shape[axis] * (axis == copy.axis) for axis, n in enumerate(before))
            shrinks.append(layout._replace(shape=after).resize(before))
        if shrinks:
            client.write(shrinks)
        if plan.hierarchy and start == 0:
            plan.hierarchy.take_back(client)
    except JournalError:  # another writer has appended since, or journald is out of reach
        return False
    return not plan.copies_to_old_arrays
