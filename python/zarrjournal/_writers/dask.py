"""The graph that writes dask arrays block by block.

A scheduler spends longer on a task than a small block takes to write. So small blocks that need the
same inputs are computed and written by one task, which holds no more inputs than each alone would.
"""

import itertools
import math
import sys
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import dask.array
import numpy as np
from dask._task_spec import convert_legacy_graph
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.system import CPU_COUNT
from dask.task_spec import Alias, DataNode, List, Task, TaskRef

from zarrjournal._arrays.array import JournalArray
from zarrjournal._writers.copy import Copy

_TASK_BYTES = 8 << 20
# Blocks are grouped only while this many tasks remain, in all and for each of a cluster's threads.
_FEWEST_TASKS = 64
_TASKS_PER_THREAD = 8

type Spans = tuple[tuple[int, int], ...]  # where a block starts and stops on each axis


def delayed_copies(copies: Sequence[Copy], others: Sequence[Delayed], blocks_per_task: int | None) -> Delayed:
    """Return a Delayed that runs the copies and the others."""
    name = f"zarrjournal-{uuid.uuid4().hex}"
    wanted = [dict(_blocks(copy)) for copy in copies]
    keys = [key for blocks in wanted for key in blocks]
    collections = [*(copy.source for copy in copies), *others]
    graph = HighLevelGraph.merge(*(collection.__dask_graph__() for collection in collections))
    outputs = [other.key for other in others]

    # Optimizing flattens the layers, and with them their annotations, such as resources.
    annotated = any(layer.annotations for layer in graph.layers.values())
    tasks: dict[Any, Any] = {}
    if not annotated:
        tasks = convert_legacy_graph(dict(dask.array.optimize(graph, [*keys, *outputs])))
    uses = Counter(itertools.chain(keys, *(task.dependencies for task in tasks.values())))

    fewest_tasks = max(_FEWEST_TASKS, _TASKS_PER_THREAD * _threads())
    for copy, blocks in zip(copies, wanted, strict=True):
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
                tasks[key] = Task(key, _write, copy.target, DataNode(None, spans), List(*values))
                outputs.append(key)
    tasks[name] = Task(name, _finish, List(*map(TaskRef, outputs)))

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


def _blocks(copy: Copy) -> Iterator[tuple[Any, Spans]]:
    """Yield the key of each block to write, and where it starts and stops in the target."""
    source = copy.source
    edges = [np.cumsum([start, *sizes]) for start, sizes in zip(copy.start, source.chunks, strict=True)]
    needed = np.full(source.numblocks, copy.holes is None)
    for hole in copy.holes or ():
        first = [np.searchsorted(e[1:], side.start, "right") for e, side in zip(edges, hole, strict=True)]
        last = [np.searchsorted(e[:-1], side.stop, "left") for e, side in zip(edges, hole, strict=True)]
        needed[tuple(map(slice, first, last))] = True
    spans = [list(itertools.pairwise(e.tolist())) for e in edges]
    for index in np.argwhere(needed).tolist():
        yield (source.name, *index), tuple(axis[i] for axis, i in zip(spans, index, strict=True))


def _threads() -> int:
    if "distributed" in sys.modules:
        try:
            return int(sys.modules["distributed"].get_client().scheduler_info()["total_threads"])
        except ValueError:  # no client
            pass
    return int(CPU_COUNT)


def _write(target: JournalArray, spans: Sequence[Spans], blocks: Sequence[Any]) -> None:
    regions = [tuple(itertools.starmap(slice, block_spans)) for block_spans in spans]
    if len(blocks) == 1:
        target[regions[0]] = blocks[0]
        return
    with target.buffered() as writer:
        for region, block in zip(regions, blocks, strict=True):
            writer[region] = block


def _finish(_: object) -> None:
    """Depend on every write."""
