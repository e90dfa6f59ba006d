"""Choosing how to carry out a plan, so that a call takes effect whole or not at all. See docs/design.md."""

import sys
from dataclasses import replace
from typing import Any

from zarrjournal._connection.client import Client
from zarrjournal._writers import expectations, in_place, repeats, staged
from zarrjournal._writers.copy import count_cells
from zarrjournal._writers.jobs import Jobs
from zarrjournal._writers.plan import Plan
from zarrjournal._writers.request import Request
from zarrjournal._writers.sources import reads_from
from zarrjournal._writers.steps import Call
from zarrjournal.errors import UnsupportedError

# Where no job is used, dask arrays of up to this size are computed first, so that the call is a single write.
COMPUTED_BYTES = 64 << 20
# A job stays in the log until its commit. So a larger call that overwrites nothing is written in place.
STAGED_BYTES = 1 << 30


def run(client: Client, plan: Plan, request: Request) -> Any:
    """Return the Delayed if the request does not compute; or else an append's slice; or else None."""
    call = Call(client, plan, request, Jobs(client, plan, request))
    if plan.objection is not None:
        return repeats.finish(call, repeats.look_up(call, plan.objection), is_compared=False)
    plan.copies += expectations.check(client, plan.expectations, request.blocks_per_task)
    if request.resume and call.jobs.has_interrupted:
        if (job := call.jobs.rejoin()) is not None:
            return staged.write(call, job)
    elif request.resume and not request.combines and _began_in_place(call):
        return in_place.resume(call)

    if not request.combines and _computes_first(call):
        values = sys.modules["dask"].compute(*(copy.source for copy in plan.copies))
        plan.copies = [
            replace(copy, source=copy.target.values(value, copy.spans))
            for copy, value in zip(plan.copies, values, strict=True)
        ]
    if not plan.lazy_sources:
        return in_place.write(call)
    if request.upserts:  # Its blocks have no places until it takes effect.
        return in_place.write(call) if client.job else staged.write(call)
    # With compute=False a new array is there at once, as a template for regions; unless its source would go.
    must_stage = bool(plan.removed) and (request.compute or _reads_what_it_removes(call))
    if not _can_stage(call):
        if must_stage and not client.job:
            raise UnsupportedError(
                f"in spool mode, only dask's threads can replace {'/' + request.path!r} all at once: "
                "open the store without spool"
            )
        return in_place.write(call)
    if must_stage:
        return staged.write(call)
    if not request.compute:
        return staged.write_blocks_later(call) if _overwrites(call) else in_place.write(call)
    is_small = plan.lazy_bytes <= STAGED_BYTES and not request.contended
    return staged.write(call) if is_small or _overwrites(call) else in_place.write(call)


def _can_stage(call: Call) -> bool:
    """Jobs do not nest, and a spool's job takes writes from one process only."""
    if call.client.job or call.client.address.mode != "spool":
        return not call.client.job
    from zarrjournal._writers.dask import runs_in_this_process

    return call.request.compute and runs_in_this_process()


def _computes_first(call: Call) -> bool:
    plan = call.plan
    if not (call.request.compute and plan.lazy_sources) or plan.bands or plan.lazy_bytes > COMPUTED_BYTES:
        return False
    # Appends that are single writes never hold each other up.
    return bool(plan.appended) or not _can_stage(call)


def _reads_what_it_removes(call: Call) -> bool:
    return reads_from(call.plan.lazy_sources, call.client.address.location, call.plan.removed)


def _overwrites(call: Call) -> bool:
    """Report whether a dask block would land on a cell that somebody has written."""
    if call.request.combines:  # other calls may get there first
        return True
    if call.client.address.mode == "spool":  # it cannot see what other spools have written
        return bool(call.plan.copies_to_old_arrays)
    lazy = (copy for copy in call.plan.copies_to_old_arrays if copy.is_lazy)
    return any(count_cells(copy.find_holes(call.client)) < copy.source.size for copy in lazy)


def _began_in_place(call: Call) -> bool:
    """Report whether the cells that are there stem from the call that is to be resumed.

    An interrupted call that overwrites leaves a job, and one that fills empty cells leaves holes. With neither,
    the call has not begun or is done, and to write everything is right in both cases.
    """
    if call.client.address.mode == "spool" or call.plan.appended:
        return False
    lazy = (copy for copy in call.plan.copies_to_old_arrays if copy.is_lazy)
    return call.plan.continues or any(len(copy.find_holes(call.client)) for copy in lazy)
