"""The job in which a call's dask blocks wait until all are there.

The job outlives a call that fails, so that a resumed call can finish it. Its name says which cells it is
for, and what the data looked like. A later call for the same cells drops it.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from zarrjournal._connection.client import Client
from zarrjournal._connection.history import History
from zarrjournal._store import Job
from zarrjournal._writers.copy import Copy
from zarrjournal._writers.plan import Plan
from zarrjournal._writers.request import Request
from zarrjournal.errors import InvalidArgumentError, JournalError

_SHOWN_PATH = 40
# It ends the name of a job that only makes the first writes of a call take effect together.
_OPENING = "-opening"


class Jobs:
    """The jobs of one call, and of earlier calls for the same cells."""

    def __init__(self, client: Client, plan: Plan, request: Request) -> None:
        self._client = client
        self._plan = plan
        self._request = request
        self._copies = sorted([*plan.copies, *(each.copy for each in plan.expectations)], key=_path)
        place: Any = "" if plan.is_whole else [request.key, *((_path(copy), copy.start) for copy in self._copies)]
        if request.combines and request.key is None:  # other calls may be combining with the same cells
            place = request.token
        if request.upserts:  # its labels say which cells it is for
            place = [place, *(_spelled(copy.source) for copy in plan.appended if copy.is_label and not copy.is_lazy)]
        self._for_place = f"{_for_path(request.path)}{_digest([place])}-"
        # The jobs of earlier calls, the oldest first, and how many writes each had.
        self._earlier = _open_jobs(client, _for_path(request.path) if plan.is_whole else self._for_place)

    @property
    def has_interrupted(self) -> bool:
        return bool(self._earlier)

    def begin(self, *, for_blocks: bool = True) -> Job:
        name = self._for_data() + os.urandom(4).hex() + ("" if for_blocks else _OPENING)
        return Job(self._client, name, commit=False, disposable=True)

    def rejoin(self) -> Job | None:
        """Return the interrupted call's job, unless there is nothing in it to go on from."""
        name, writes = [*self._earlier.items()][-1]
        if not name.startswith(self._for_data()):
            raise InvalidArgumentError(
                f"cannot resume the write to {'/' + self._request.path!r}: the mode, or the data's shapes, types, "
                "encodings or labels, differ from the interrupted call's. To start again, leave resume out"
            )
        if not writes or name.endswith(_OPENING):
            return None
        del self._earlier[name]
        return Job(self._client, name, commit=False, disposable=True)

    def drop_earlier(self) -> None:
        """Abort the jobs that earlier calls left. One that has been written to meanwhile is still in use."""
        if self._earlier:
            for name, _ in self._earlier.items() & _open_jobs(self._client, "").items():
                abort(Job(self._client, name, commit=False, disposable=True))

    def is_open(self, job: Job) -> bool:
        return bool(_open_jobs(self._client, job.name))

    def _for_data(self) -> str:
        traits: list[Any] = [bool(self._plan.removed), *self._plan.traits]
        for copy in self._copies:
            layout = copy.target.layout
            traits.append((layout.path, layout.chunks, layout.unit, copy.source.shape, copy.target.encoding))
            if copy.is_lazy:
                traits.append(copy.source.dtype)
            elif copy.is_label:
                traits.append(_spelled(copy.source))
        return f"{self._for_place}{_digest(traits)}-"


def has_interrupted_call(client: Client, path: str) -> bool:
    return bool(_open_jobs(client, _for_path(path)))


def abort(job: Job) -> None:
    """Drop a job, if that can be done. Another call may have dropped it, and a later one will try again."""
    with contextlib.suppress(JournalError):
        job.abort()


def _spelled(values: NDArray[Any]) -> bytes:
    data = repr(values.tolist()).encode() if values.dtype.kind in "OT" else values.tobytes()
    return hashlib.sha256(data).digest()


def _open_jobs(client: Client, prefix: str) -> dict[str, int]:
    if client.job or client.address.mode == "spool":  # a job has no jobs, and a spool's end with its process
        return {}
    return {job.name: job.writes for job in History(client).jobs() if job.name.startswith(prefix)}


def _for_path(path: str) -> str:
    return f"to_zarr {ascii('/' + path)[1:-1][:_SHOWN_PATH]} {_digest([path])}-"


def _digest(items: Iterable[Any]) -> str:
    return hashlib.sha256(repr([*items]).encode()).hexdigest()[:10]


def _path(copy: Copy) -> str:
    return copy.target.layout.path
