"""Appending a sample as one atomic write, beside any number of other workers.

A large bulk waits in a job, and the seam is that job's last write, which commits it. So a worker that loses a race
works out the seam again, and sends nothing else twice. Some worker wins each race.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import zarr
from zarr.errors import GroupNotFoundError

from zarrjournal._arrays import cells
from zarrjournal._arrays.indexing import resolve
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection import writes
from zarrjournal._connection.frames import FRAME_BYTES, Part
from zarrjournal._store import Job, JournalStore
from zarrjournal._writers import repeats, steps
from zarrjournal._writers.hierarchy import Hierarchy
from zarrjournal._writers.jobs import Jobs, abort
from zarrjournal._writers.obs import fit
from zarrjournal._writers.obs.rows import Rows, RowSizes, TooNarrowError
from zarrjournal._writers.obs.sample import Sample
from zarrjournal._writers.obs.trees import NewTree, StoredTree
from zarrjournal._writers.plan import Plan
from zarrjournal._writers.request import Request
from zarrjournal._writers.steps import CLASHES, REFUSALS, OutdatedPlanError
from zarrjournal.errors import (
    ConflictError,
    InvalidArgumentError,
    NotFoundError,
    StaleHandleError,
    UnsupportedError,
)
from zarrjournal.v1 import ops_pb2 as ops

# A smaller bulk needs no job: it is sent with each seam.
RESENT_BYTES = FRAME_BYTES
# An array has been replaced, or a call with the same key has dropped this one's job.
_REPLACED = (StaleHandleError, NotFoundError)


def append(adata: Any, store: JournalStore, request: Request) -> slice | None:
    """Return where the sample landed."""
    if request.append_dim not in ("obs", 0):
        raise InvalidArgumentError(f'an AnnData grows along "obs", and not along {request.append_dim!r}')
    if not request.compute:
        raise InvalidArgumentError("an AnnData is appended at once: for compute=False, wrap the call in dask.delayed")
    if store._client.address.mode == "spool":
        raise UnsupportedError("an append needs the owner to choose its place: open the store without spool")
    landed = _Append(Sample(adata, is_digested=request.key is not None), store, request).run()
    steps.label_version(store._client, request.message)
    return landed


class _Append:
    def __init__(self, sample: Sample, store: JournalStore, request: Request) -> None:
        self._sample, self._store, self._request, self._client = sample, store, request, store._client
        self._options = dict(request.options)
        self._zarr_format = self._options.pop("zarr_format", None)
        if self._options and "X" not in sample.matrices:
            raise InvalidArgumentError(f"the options {sorted(self._options)} are for X, which this AnnData lacks")
        # Only the same key makes another worker's job an earlier one of this call.
        self._jobs = Jobs(self._client, Plan(), replace(request, key=request.key or request.token))
        self._job: Job | None = None
        self._bulk: list[Part] = []  # what is not in the job
        self._sizes: RowSizes = {}

    def run(self) -> slice | None:
        try:
            outcome = self._find_earlier() or self._write()
        except _REPLACED as error:
            raise OutdatedPlanError(error) from error
        finally:
            if self._job is not None:
                abort(self._job)
        self._jobs.drop_earlier()
        return steps.landing(outcome)

    def _tree(self) -> StoredTree:
        return StoredTree(Hierarchy(self._store, self._zarr_format), self._request.path)

    def _find_earlier(self) -> ops.Outcome | None:
        """Return the outcome of the append that had this key and this data, even if the store has changed since."""
        tree, key = self._tree(), self._request.key
        if key is None or (index := tree.attributes("obs").get("_index")) is None:
            return None
        members = tree.members(f"obs/{index}")
        counter = tree.layout(f"obs/{index}/values" if "values" in members else f"obs/{index}")
        parts = cells.append_parts([(counter, 0, None)], self._sample.count)
        if repeats.earlier_outcome(self._client, parts, key, _REPLACED) is None:
            return None
        return writes.write(self._client.service, parts, key=key, key_digests={counter.path: self._sample.digest()})

    def _match(self) -> tuple[Rows, Callable[[], bool]]:
        """Check the sample against the store, and return its rows with a test of whether that check still holds."""
        tree = self._tree()
        folders = ["", "layers", "obsm", "obsp", "raw", "var", *self._sample.tables]

        def structure() -> list[list[str]]:
            return [tree.members(name) for name in folders]

        seen = structure()
        if seen[0]:
            fit.check(tree, self._sample)
            self._check_options(tree)
            return Rows(tree, self._sample), lambda: structure() == seen
        if self._request.mode == "r+":
            raise GroupNotFoundError(f"there is no AnnData at {'/' + tree.root!r} in {self._store}")
        try:
            rows = Rows(NewTree(tree.hierarchy, tree.root, self._sample, self._options), self._sample)
        except Exception:
            if not tree.members(""):
                raise
            return self._match()  # Another first sample has come meanwhile, and the plan took its nodes for its own.
        return rows, lambda: not tree.members("")

    def _check_options(self, tree: StoredTree) -> None:
        tree.hierarchy.zarr_format(tree.root)
        for name in ("X", "X/data") if self._options else ():
            if isinstance(array := tree.hierarchy.node(tree.path(name)), zarr.Array):
                tree.hierarchy.check_options(array, self._options)

    def _write(self) -> ops.Outcome:
        rows, still_holds = self._match()
        if self._sample.count == 0:  # Its types may be mere defaults, so it creates nothing either.
            return ops.Outcome(appended=[ops.Span(start=rows.count())])
        try:
            self._send_bulk(rows)
        except (*CLASHES, *REFUSALS) as error:
            if not still_holds():  # Another first sample has decided on the arrays.
                raise OutdatedPlanError(error) from error
            raise
        form, failed_at = rows.bulk_form, None
        while True:
            if not still_holds():
                rows, still_holds = self._match()
            if rows.bulk_form != form:
                raise OutdatedPlanError(ConflictError("another writer has given the AnnData other arrays"))
            start = rows.count()
            try:
                return self._send_seam(rows, start)
            except TooNarrowError as narrow:
                self._widen(narrow.layout)
                rows, still_holds = self._match()
            except (*CLASHES, *REFUSALS) as error:
                if not still_holds():
                    continue
                if not isinstance(error, ConflictError) or error.reason in (repeats.KEY_REUSED, "edit_conflict"):
                    raise
                if failed_at == start:
                    error.add_note(f"No other sample came first. Not all stored elements may have {start} rows.")
                    raise
                failed_at = start

    def _send_bulk(self, rows: Rows) -> None:
        for parts in rows.bulk(self._sizes):
            self._bulk += parts
            is_large = sum(part.size for part in self._bulk) > RESENT_BYTES
            if self._job is None and is_large and not self._client.job:  # Jobs do not nest.
                self._job = self._jobs.begin()
            if self._job is not None:
                self._job._client.write(self._bulk)
                self._bulk = []

    def _send_seam(self, rows: Rows, start: int) -> ops.Outcome:
        seam = rows.seam(start, self._sizes)
        fields: dict[str, Any] = {"job": self._client.job}
        if self._job is not None:
            fields = dict.fromkeys(("job", "commit_job"), self._job._client.job)
        if self._request.key is not None:
            digests = dict.fromkeys(rows.paths, b"") | {rows.counter.path: self._sample.digest()}
            fields |= {"key": self._request.key, "key_digests": digests}
        outcome = writes.write(self._client.service, [*seam.first, *self._bulk, *seam.last], **fields)
        if not outcome.repeated:
            self._job = None
        return outcome

    def _widen(self, layout: Layout) -> None:
        """Store an array of counts again with 64 bits. Readers get the same AnnData."""
        hierarchy = self._tree().hierarchy
        old: Any = hierarchy.node(layout.path)
        layout = layout._replace(shape=old.shape)
        everything = resolve(..., layout.shape)
        values = cells.read(self._client, layout, everything).astype(np.int64)
        settings = {"dtype": np.int64, "chunks": old.chunks, "shards": old.shards, "attributes": {**old.attrs}}
        hierarchy.remove(layout.path)
        wide = hierarchy.create_array(layout.path, hierarchy.sketch(layout.path, layout.shape, settings))
        filling = cells.assignment(self._client, wide, everything, values)
        try:
            self._client.write([layout.resize(layout.shape), *hierarchy.structure_ops(), *filling])
        except ConflictError as error:  # Another sample came first.
            raise OutdatedPlanError(error) from error
