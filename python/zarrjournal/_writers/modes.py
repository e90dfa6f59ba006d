"""What the modes "w" and "w-" make of the nodes that are there."""

from collections.abc import Callable, Sequence

from zarrjournal._arrays.cells import missing
from zarrjournal._hook.store import layout_of
from zarrjournal._writers.hierarchy import Hierarchy
from zarrjournal._writers.jobs import has_interrupted_call
from zarrjournal._writers.plan import Plan
from zarrjournal._writers.request import Request


def make_room(plan: Plan, request: Request, paths: Sequence[str], taken: Callable[[str], Exception]) -> None:
    """Plan to empty the paths, or to go on with what an interrupted call left there, or raise `taken(path)`."""
    hierarchy = plan.hierarchy
    if hierarchy is None or request.mode not in ("w", "w-"):
        return
    occupied = [path for path in paths if not hierarchy.is_empty(path)]
    if occupied and request.resume and (request.mode == "w-" or _is_unfinished(hierarchy, request, occupied)):
        plan.continues = True
    elif request.mode == "w":
        for path in paths:
            hierarchy.remove(path)
    elif occupied:
        error = taken(occupied[0])
        error.add_note('To finish an interrupted run, pass resume=True. To replace what is there, pass mode="w".')
        raise error


def _is_unfinished(hierarchy: Hierarchy, request: Request, paths: Sequence[str]) -> bool:
    """Tell arrays that a call began to fill from old ones, which it is to replace."""
    client = hierarchy.store._client
    if client.address.mode == "spool" or has_interrupted_call(client, request.path):
        return False
    layouts = [layout_of(array) for path in paths for array in hierarchy.arrays_below(path)]
    holes = [missing(client, layout) for layout in layouts]
    return any(holes) and holes == [missing(client, layout, "journal") for layout in layouts]
