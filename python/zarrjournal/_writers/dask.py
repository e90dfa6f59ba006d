"""The graph that writes dask arrays block by block.

A scheduler spends longer on a task than a small block takes to write. So small blocks that need the
same inputs are computed and written by one task, which holds no more inputs than each alone would.
"""

import itertools
import math
import sys
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import dask.array
import dask.base
import dask.local
import dask.threaded
from dask._task_spec import convert_legacy_graph
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.system import CPU_COUNT
from dask.task_spec import Alias, DataNode, List, Task, TaskRef

from zarrjournal._writers.copy import Copy, Spans

_TASK_BYTES = 8 << 20
# Blocks are grouped only while this many tasks remain, in all and for each of a cluster's threads.
_FEWEST_TASKS = 64
_TASKS_PER_THREAD = 8

# What a task does with some blocks of one copy, given their places and their values.
type Action = Callable[[Sequence[Spans], Sequence[Any]], None]


def delayed_blocks(
    work: Sequence[tuple[Copy, Action]],
    blocks_per_task: int | None,
    others: Sequence[Delayed] = (),
    then: Callable[[], None] | None = None,
) -> Delayed:
    """Return a Delayed that passes each copy's blocks to its action, runs the others, and at last calls `then`."""
    name = f"zarrjournal-{uuid.uuid4().hex}"
    wanted = [dict(copy.blocks()) for copy, _ in work]
    keys = [key for blocks in wanted for key in blocks]
    collections = [*(copy.source for copy, _ in work), *others]
    graph = HighLevelGraph.merge(*(collection.__dask_graph__() for collection in collections))
    outputs = [other.key for other in others]

    # Optimizing flattens the layers, and with them their annotations, such as resources.
    annotated = any(layer.annotations for layer in graph.layers.values())
    tasks: dict[Any, Any] = {}
    if not annotated:
        tasks = convert_legacy_graph(dict(dask.array.optimize(graph, [*keys, *outputs])))
    uses = Counter(itertools.chain(keys, *(task.dependencies for task in tasks.values())))

    fewest_tasks = max(_FEWEST_TASKS, _TASKS_PER_THREAD * _threads())
    for (copy, action), blocks in zip(work, wanted, strict=True):
        block_bytes = max(1, math.prod(copy.source.chunksize) * copy.source.dtype.itemsize)
        most = blocks_per_task or max(1, min(_TASK_BYTES // block_bytes, len(blocks) // fewest_tasks))
        by_inputs: dict[frozenset[Any], list[tuple[Spans, Any]]] = defaultdict(list)
        for key, place in blocks.items():
            if uses[key] == 1 and (block := _take(tasks, uses, key)) is not None:
                by_inputs[block.dependencies].append((place, block))
            else:
                by_inputs[frozenset([key])].append((place, TaskRef(key)))
        for alike in by_inputs.values():
            for batch in itertools.batched(alike, most):
                spans, values = zip(*batch, strict=True)
                key = (f"write-{name}", len(outputs))
                tasks[key] = Task(key, action, DataNode(None, spans), List(*values))
                outputs.append(key)
    tasks[name] = Task(name, _finish, DataNode(None, then), List(*map(TaskRef, outputs)))

    below = graph.layers if annotated else {}
    dependencies = {**(graph.dependencies if annotated else {}), name: set(below)}
    return Delayed(name, HighLevelGraph({**below, name: MaterializedLayer(tasks)}, dependencies))


def _take(tasks: dict[Any, Any], uses: Counter[Any], key: Any) -> Task | None:
    """Remove and return the task that computes `key`, unless others need it."""
    node = tasks.get(key)
    if isinstance(node, Alias) and node.target != key and uses[node.target] == 1:  # as fusing leaves them
        task = _take(tasks, uses, node.target)
    else:
        task = node if isinstance(node, Task) else None
    if task is not None:
        del tasks[key]
    return task


def _threads() -> int:
    if "distributed" in sys.modules:
        try:
            return int(sys.modules["distributed"].get_client().scheduler_info()["total_threads"])
        except ValueError:  # no client
            pass
    return int(CPU_COUNT)


def runs_in_this_process() -> bool:
    return dask.base.get_scheduler() in (None, dask.threaded.get, dask.local.get_sync)


def _finish(then: Callable[[], None] | None, _: object) -> None:
    if then is not None:
        then()
