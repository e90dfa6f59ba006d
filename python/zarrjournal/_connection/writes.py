"""Sending writes: one at a time, or pipelined. Either way, a write that is resent applies once."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from zarrjournal._connection import frames as _frames
from zarrjournal._connection.frames import Message, Part, Parts, Reply
from zarrjournal._connection.link import Call, Link, only
from zarrjournal._connection.outcomes import error_of
from zarrjournal._connection.service import LINK_ERRORS, Service
from zarrjournal.errors import JournalError
from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api

# A pipeline keeps this much for resending before it waits for an answer, or two writes if they are larger.
# More would only make the allocator touch fresh pages.
_WINDOW_BYTES = 3 << 20


def write(service: Service, parts: Parts, **fields: Any) -> ops.Outcome:
    """Return once the write is durable. `fields` are those of WriteRequest."""
    mark = service.newest_mark()
    session = service.take_session()
    fields.update(session=session.id, answered=session.counter, counter=session.counter + 1)
    session.counter += 1

    def attempt(link: Link) -> bytes:
        # A spool stores each frame as a file. A key's digest covers the ops, so they must be the same from any host.
        lone_chunks = link.is_local and service.address.mode == "live" and not fields.get("key")
        frames, sent = _frames.group(parts() if callable(parts) else parts, lone_chunks=lone_chunks), dict(fields)
        fields["resent_since"] = mark
        first, more = next(frames)
        requests = (_frames.serialize(*frame, sent) for frame in chain([(first, more)], frames))
        return link.exchange("WriteStream" if more else "Write", requests, only)

    try:
        return _outcome(service, api.WriteResponse.FromString(service.call(attempt)))
    finally:
        service.idle_sessions.append(session)


def _outcome(service: Service, response: api.WriteResponse) -> ops.Outcome:
    service.mark = response.mark or service.mark
    outcome = response.outcome
    if outcome.code:
        raise error_of(outcome)
    return outcome


@dataclass
class _Unanswered:
    frames: list[Message]
    mark: bytes
    tried: bool = False

    @property
    def size(self) -> int:
        return sum([len(frame.head) + frame.size for frame in self.frames])


class Pipeline:
    """Sends writes in order without waiting for each. For one thread at a time."""

    def __init__(self, service: Service, job: int) -> None:
        self._service = service
        self._job = job
        self._process = os.getpid()
        self._session = service.take_session()
        self._unanswered: deque[_Unanswered] = deque()
        self._bytes = 0
        self._stream: tuple[Link, Call] | None = None
        self._sent = 0  # how many of the unanswered writes went by that stream

    def send(self, parts: list[Part], **fields: Any) -> None:
        """Copy the parts' data and queue them as one write. May raise an earlier write's refusal."""
        session = self._session
        mark = self._service.newest_mark()
        fields.update(session=session.id, job=self._job, counter=session.counter + 1)
        fields["answered"] = session.counter - len(self._unanswered)
        waiting = _Unanswered([_frames.serialize(*frame, fields).copy() for frame in _frames.group(parts)], mark)
        session.counter += 1
        self._unanswered.append(waiting)
        self._bytes += waiting.size
        self._on_stream(self._send_rest)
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
        self._hang_up()
        if self._process == os.getpid():  # a forked child must not share its parent's session
            self._service.idle_sessions.append(self._session)

    def _hang_up(self) -> None:
        stream, self._stream, self._sent = self._stream, None, 0
        if stream is not None:
            stream[1].close()

    def _on_stream[T](self, use: Callable[[Call], T]) -> T:
        """Run `use` until an owner has served it."""
        outage = None
        while True:
            link, call = self._stream = self._stream or self._service.call(lambda new: (new, new.begin("WriteStream")))
            try:
                return use(call)
            except LINK_ERRORS as error:
                self._hang_up()
                outage = self._service.recover(link, error, outage)
            except BaseException:
                self._hang_up()  # The call may have stopped in the middle of a frame.
                raise

    def _send_rest(self, call: Call) -> None:
        for write in islice(self._unanswered, self._sent, None):
            resent, write.tried = write.tried, True
            for frame in write.frames:
                call.send(frame.resent(write.mark) if resent else frame)
            self._sent += 1

    def _receive(self) -> None:
        def next_response(call: Call) -> Reply | None:
            self._send_rest(call)
            return call.receive()

        reply = self._on_stream(next_response)
        assert reply is not None  # journald ends a stream only with an error, or when told to
        self._bytes -= self._unanswered.popleft().size
        self._sent -= 1
        _outcome(self._service, api.WriteResponse.FromString(reply[0]))
