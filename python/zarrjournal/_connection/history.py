"""Compaction, versions and upkeep: the part of a store that is about the whole journal."""

import builtins
import functools
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal

from google.protobuf.message import Message

from zarrjournal._connection.address import StorageOptions
from zarrjournal._connection.arguments import text
from zarrjournal._connection.commands import run_part
from zarrjournal._connection.keys import KeyStore
from zarrjournal._connection.outcomes import error_of
from zarrjournal._connection.registry import private_service
from zarrjournal.errors import DamagedError, InvalidArgumentError
from zarrjournal.v1 import service_pb2 as api

if TYPE_CHECKING:
    import distributed

type Version = int | str

# Several parts for each thread even out their lengths, and a cluster may still be growing.
_PARTS_PER_THREAD = 4
_FEWEST_PARTS = 16
_PART_RETRIES = 3


@dataclass(frozen=True)
class OpenJob:
    """A job that is neither committed nor aborted, with the number and the size of its writes so far.

    >>> store.job("run-42").array("u")[0] = 7
    >>> store.jobs()
    [OpenJob(name='run-42', began=..., writes=1, bytes=...)]
    """

    name: str
    began: datetime
    writes: int
    bytes: int


@dataclass(frozen=True)
class Status:
    """What `JournalStore.status` reports.

    Attributes:
        version: The newest version.
        published: The version that the plain view holds in full.
        waiting_writes: How many acknowledged writes wait for a compaction.
        waiting_bytes: The size of those writes.
        complete: Whether the plain view holds every acknowledged write.
        log_bytes: The size of the log on disk.
        jobs: The open jobs.
        conflicts: The files that another tool has changed while writes were waiting for them.
        compaction_error: Why the last compaction failed, or else "".
        url: Where journald serves the page and the versions. It holds a secret, so `repr` leaves it out.

    >>> store.status()
    Status(version=1, published=1, waiting_writes=0, waiting_bytes=0, complete=True, ...)
    """

    version: int
    published: int
    waiting_writes: int
    waiting_bytes: int
    complete: bool
    log_bytes: int
    jobs: list[OpenJob]
    conflicts: list[str]
    compaction_error: str
    url: str = field(repr=False)  # of the page and the versions; it holds a secret


@dataclass(frozen=True)
class Collected:
    """The versions that `JournalStore.gc` removed or would remove, with the number and the size of their files.

    >>> from datetime import timedelta
    >>> store.gc(keep=timedelta(0), dry_run=True)
    Collected(versions=[0], files=..., freed_bytes=...)
    """

    versions: list[int]
    files: int
    freed_bytes: int


@dataclass(frozen=True)
class Verified:
    """How many versions, files and bytes `JournalStore.verify` has checked.

    >>> store.verify()
    Verified(versions=2, files=..., bytes=...)
    """

    versions: int
    files: int
    bytes: int


class History(KeyStore):
    def status(self) -> Status:
        """Return the newest version, and what is waiting. This lists the plain view, to find other tools' edits.

        >>> store.status().complete
        True
        """
        return self._status(api.StatusRequest(look_for_edits=True))

    def _status(self, request: api.StatusRequest) -> Status:
        status = self._client.ask("Status", request, api.StatusResponse)
        jobs = [_report(OpenJob, job, began=job.began.ToDatetime(UTC)) for job in status.jobs]
        failure = (
            str(error_of(status.compaction_failure)) if status.compaction_failure.code else status.compaction_error
        )
        return _report(Status, status, jobs=jobs, conflicts=[*status.conflicts], compaction_error=failure)

    def jobs(self) -> builtins.list[OpenJob]:
        """Return the jobs that are neither committed nor aborted.

        >>> job = store.job("run-42")
        >>> [job.name for job in store.jobs()]
        ['run-42']
        """
        return self._status(api.StatusRequest()).jobs

    def compact(self, message: str = "", *, client: "distributed.Client | None" = None) -> int:
        """Make a version of every acknowledged write, and publish it to the plain view. Return the newest version.

        With a Dask client, its workers do the merging. They need this package, and the store at the same location.

        >>> u[0] = 7
        >>> store.compact("the first row")
        2
        """
        message = text("a message", message or "")
        if client is None:
            return self._compact(api.CompactRequest(message=message)).version
        plan = self._compact(api.CompactRequest(phase="PHASE_PLAN"))
        run_parts(client, functools.partial(run_part, address=self._client.address), plan.parts)
        return self._compact(api.CompactRequest(message=message, phase="PHASE_COMMIT")).version

    def resolve(self, keep: Literal["writes", "edits"]) -> int:
        """End a conflict with another tool: keep the waiting "writes" or its "edits". Compact, and return the version.

        >>> u[0] = 7
        >>> zarr.open_array("data.zarr", path="u")[0] = 9  # This bypasses the journal, as another tool would.
        >>> version = store.resolve("edits")
        >>> print(u[0, 0])
        9
        """
        if keep not in ("writes", "edits"):
            raise InvalidArgumentError(f'keep is "writes" or "edits", not {keep!r}')
        return self._compact(api.CompactRequest(resolution=f"RESOLUTION_KEEP_{keep.upper()}")).version

    def log(self) -> builtins.list[dict[str, Any]]:
        """Return the versions, newest first, as `zj log --json` reports them.

        >>> [entry["version"] for entry in store.log()]
        [1, 0]
        """
        return self._client.stream(
            "Log",
            api.LogRequest(),
            lambda responses: [json.loads(api.LogResponse.FromString(r).json) for r in responses],
        )

    def diff(self, old: Version, new: Version = "latest") -> Any:
        """Return what changed between two versions, as `zj diff --json` reports it.

        >>> u[0] = 7
        >>> (array,) = store.diff(1, store.compact())["arrays"]
        >>> [chunk["key"] for chunk in array["chunks"]]
        ['u/c/0/0', 'u/c/0/1']
        """
        request = api.DiffRequest(old_version=str(old), new_version=str(new))
        return json.loads(self._client.ask("Diff", request, api.DiffResponse).json)

    def export(
        self,
        destination: str | os.PathLike[str],
        version: Version | None = None,
        *,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Copy a version to an ordinary Zarr store elsewhere: by default the pinned one, or else a new compaction's.

        The storage options are the destination's.

        >>> store.export("copy.zarr", version=1)
        >>> zarr.open_array("copy.zarr", path="u").shape
        (4, 6)
        """
        options, chosen = StorageOptions.of(storage_options), self._client.version if version is None else version
        if chosen is None:
            chosen = self._stream_compaction(api.CompactRequest(look_for_edits=True)).version
        request = api.ExportRequest(
            version=str(chosen), destination=os.path.expanduser(destination), storage_options=options.as_json()
        )
        # The owner may be another user's, or on another host. A private journald has this process's rights and paths.
        with private_service(self._client.address._replace(mode="read-only")) as exporter:
            exporter.call(lambda link: link.call("Export", request.SerializeToString()))

    def tag(self, name: str, version: Version | None = None, *, copy: bool = True) -> int:
        """Name a version, which keeps it from gc, and return its number. By default, compact and name the result.

        The tag gets its own copy of the chunks that it shares with the plain view. With `copy=False` it takes no
        space, but a tool that overwrites a plain file in place destroys that chunk in the tag.

        >>> u[0] = 7
        >>> store.tag("checked")
        2
        """
        chosen = "" if version is None else str(version)
        return self._tag(api.TagRequest(name=text("a tag", name), version=chosen, no_copy=not copy))

    def tags(self) -> dict[str, int]:
        """Return each tag's version.

        >>> version = store.tag("checked")
        >>> store.tags()
        {'checked': 1}
        """
        return dict(sorted(self._client.ask("Tags", api.TagsRequest(), api.TagsResponse).versions.items()))

    def delete_tag(self, name: str) -> None:
        """Remove a tag. Its version stays until `gc` removes it.

        >>> version = store.tag("checked")
        >>> store.delete_tag("checked")
        >>> store.tags()
        {}
        """
        self._tag(api.TagRequest(name=text("a tag", name), delete=True))

    def restore(self, version: Version, message: str = "") -> int:
        """Compact, then make an old version's contents the newest version. Return its number.

        >>> u[:] = -1  # This mistake becomes version 2.
        >>> store.restore(1, "undo the mistake")
        3
        >>> print(u[0, 0])
        0
        """
        self._check_writable()
        request = api.RestoreRequest(version=str(version), message=text("a message", message or ""))
        return self._client.ask("Restore", request, api.RestoreResponse).version

    def gc(self, keep: timedelta = timedelta(days=7), *, dry_run: bool = False) -> Collected:
        """Delete the versions that are untagged and were replaced over `keep` ago.

        >>> from datetime import timedelta
        >>> store.gc(keep=timedelta(0)).versions
        [0]
        """
        self._check_writable()
        if not isinstance(keep, timedelta):
            raise InvalidArgumentError(f"keep is a datetime.timedelta, such as timedelta(days=7), not {keep!r}")
        request = api.CollectRequest(keep_seconds=keep.total_seconds(), dry_run=dry_run)
        response = self._client.ask("Collect", request, api.CollectResponse)
        return _report(Collected, response, versions=[*response.versions])

    def verify(self) -> Verified:
        """Read and check every file. Raise DamagedError, which names the files, if any is bad.

        >>> store.verify().versions
        2
        """
        response = self._client.ask("Verify", api.VerifyRequest(), api.VerifyResponse)
        if response.problems:
            raise DamagedError("\n".join(response.problems))
        return _report(Verified, response)

    def _tag(self, request: api.TagRequest) -> int:
        self._check_writable()

        def consume(responses: Iterator[bytes]) -> int:
            updates = map(api.TagResponse.FromString, responses)
            return last_update(
                updates, lambda u: (u.done_bytes, u.total_bytes), desc="copying", unit="B", unit_scale=True
            ).version

        return self._client.stream("Tag", request, consume)

    def _compact(self, request: api.CompactRequest) -> api.Compaction:
        self._check_writable()
        return self._stream_compaction(request)

    def _stream_compaction(self, request: api.CompactRequest) -> api.Compaction:
        def consume(responses: Iterator[bytes]) -> api.Compaction:
            updates = map(api.CompactResponse.FromString, responses)
            return last_update(updates, lambda u: (u.done_keys, u.total_keys), desc="compacting", unit=" chunks").result

        result = self._client.stream("Compact", request, consume)
        if result.damaged_versions:
            warnings.warn(
                f"another tool overwrote the only copy of chunks of the versions {[*result.damaged_versions]} "
                f"of {self}: store.log() has the details, and a tag would have kept them",
                stacklevel=4,
            )
        return result


def _report[T](kind: type[T], message: Message, **converted: Any) -> T:
    return kind(**{each.name: getattr(message, each.name) for each in fields(kind)} | converted)  # type: ignore[arg-type]


def run_parts(client: "distributed.Client", run: Callable[..., None], most: int) -> None:
    """Have Dask's workers call `run(part, parts=parts)` for each of at most so many parts."""
    parts = min(most, max(_FEWEST_PARTS, _PARTS_PER_THREAD * sum(client.nthreads().values())))
    tasks = client.map(run, range(parts), parts=parts, pure=False, retries=_PART_RETRIES)
    try:
        client.gather(tasks)
    finally:
        client.cancel(tasks)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def last_update[T](updates: Iterator[T], progress: Callable[[T], tuple[int, int]], **style: Any) -> T:
    """Return the last update. A person who is watching sees a progress bar meanwhile."""
    if not _is_watched():
        *_, last = updates
        return last
    from tqdm import tqdm

    with tqdm(leave=False, **style) as bar:
        for last in updates:
            done, total = progress(last)
            bar.total = total or bar.total
            bar.update(max(0, done - bar.n))
    return last
