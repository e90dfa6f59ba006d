"""Sending writes: one at a time, or pipelined. Either way, a write that is resent applies once."""

import queue
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from zarrjournal import _frames
from zarrjournal._frames import Part
from zarrjournal._link import Link
from zarrjournal._service import LINK_ERRORS, Service, Session
from zarrjournal.errors import JournalError, from_status
from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api

# A pipeline keeps this much for resending before it waits for an answer, or two writes if they are larger.
# More would only make the allocator touch fresh pages.
_WINDOW_BYTES = 3 << 20


def write(service: Service, parts: Iterable[Part], **fields: Any) -> ops.Outcome:
    """Return once the write is durable. `fields` are those of WriteRequest."""
    frames = _frames.group(parts)
    mark = service.newest_mark()
    try:
        session = service.idle_sessions.pop()
    except IndexError:
        session = Session()
    fields.update(session=session.id, answered=session.counter, counter=session.counter + 1)
    session.counter += 1

    def attempt(link: Link) -> Any:
        requests = _frames.serialize(frames, **fields)
        fields["resent_since"] = mark
        if len(frames) == 1:
            return link.call("Write", next(requests))
        (response,) = link.call("WriteStream", requests)
        return response

    response = api.WriteResponse.FromString(service.call(attempt))
    service.idle_sessions.append(session)  # not after a failure, when its last write has no answer
    return _outcome(service, response)


def _outcome(service: Service, response: api.WriteResponse) -> ops.Outcome:
    service.mark = response.mark or service.mark
    outcome = response.outcome
    if outcome.code:
        raise from_status(outcome.code, outcome.message)
    return outcome


class _Unanswered(NamedTuple):
    frames: list[bytes]
    mark: bytes


class Pipeline:
    """Sends writes in order without waiting for each. For one thread at a time."""

    def __init__(self, service: Service, job: int) -> None:
        self._service = service
        self._job = job
        self._session = Session()
        self._unanswered: deque[_Unanswered] = deque()
        self._bytes = 0
        self._link: Link | None = None
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._responses: Any = None

    def send(self, parts: list[Part]) -> None:
        """Copy the parts' data and queue them as one write. May raise an earlier write's refusal."""
        session = self._session
        mark = self._service.newest_mark()
        numbers = {"counter": session.counter + 1, "answered": session.counter - len(self._unanswered)}
        frames = list(_frames.serialize(_frames.group(parts), session=session.id, job=self._job, **numbers))
        if self._link is None:
            self._service.call(self._open)
        session.counter += 1
        self._unanswered.append(_Unanswered(frames, mark))
        for frame in frames:
            self._bytes += len(frame)
            self._outbox.put(frame)
        while self._bytes > _WINDOW_BYTES and len(self._unanswered) > 2:
            self._receive()

    def drain(self) -> None:
        """Return once every write is answered, and raise the first refusal."""
        refusal = None
        while waiting := len(self._unanswered):
            try:
                self._receive()
            except JournalError as error:
                if len(self._unanswered) == waiting:
                    raise
                refusal = refusal or error
        if refusal is not None:
            raise refusal

    def close(self) -> None:
        if self._link is not None:
            self._link = None
            self._outbox.put(None)
            self._responses.cancel()

    def _open(self, link: Link) -> None:
        self._outbox = queue.SimpleQueue()
        self._responses = link.call("WriteStream", iter(self._outbox.get, None))
        self._link = link
        for frames, mark in self._unanswered:
            for frame in frames:
                self._outbox.put(_frames.resent(frame, mark))

    def _receive(self) -> None:
        outage = None
        while True:
            if self._link is None:
                self._service.call(self._open)
            link = self._link
            assert link is not None
            try:
                response = api.WriteResponse.FromString(next(self._responses))
                break
            except LINK_ERRORS as error:
                self.close()
                outage = self._service.recover(link, error, outage)
        self._bytes -= sum(map(len, self._unanswered.popleft().frames))
        _outcome(self._service, response)
