"""The direct socket, which carries cells to a journald on this host without HTTP/2. docs/design.md has its frames."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from zarrjournal._connection.frames import Data, Message, Reply
from zarrjournal.v1 import ops_pb2 as ops

METHODS = frozenset({"Write", "WriteStream", "Read", "Get", "Describe"})

_TOKEN, _METHOD, _MESSAGE, _END = 1, 2, 3, 4
_HEADER = struct.Struct("<III")
_UNAVAILABLE = 14
_IDLE_LINES = 16
_SILENT_SECONDS = 10
_WINDOW_BYTES = 1 << 20
# Up to this size, joining a message's parts is cheaper than a system call for each.
_SMALL_BYTES = 64 << 10
_GATHERED_BYTES = 256 << 10
_READ_BYTES = 4096
_REFUSED_BYTES = 2**32 - 1  # the most that a header can say, and far past journald's limit
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)


class DirectError(Exception):
    """The end of a call that failed, with the reason."""

    def __init__(self, outcome: ops.Outcome) -> None:
        super().__init__(outcome.message)
        self.outcome = outcome


def unavailable(message: str) -> DirectError:
    return DirectError(ops.Outcome(code=_UNAVAILABLE, message=message))


def _broken(error: OSError) -> DirectError:
    if error.errno is None:  # from the caller's own signal handler, as a TimeoutError is
        raise error
    return unavailable(f"the connection broke: {error}")


def _frame(kind: int, head: bytes) -> bytes:
    return _HEADER.pack(kind, len(head), 0) + head


def _runs(data: Data) -> Iterator[Any]:
    """Yield contiguous pieces, each gathered when it is needed, so that it is sent from the processor's cache."""
    if isinstance(data, bytes) or data.flags.c_contiguous:
        yield data
    elif data.nbytes <= _GATHERED_BYTES or data.size == 1:
        yield np.ascontiguousarray(data)
    elif rows := _GATHERED_BYTES * len(data) // data.nbytes:
        for at in range(0, len(data), rows):
            yield np.ascontiguousarray(data[at : at + rows])
    else:
        for at in range(len(data)):
            yield from _runs(data[at, ...])


class Lines:
    """A process's connections to one direct socket. Threads share it, and take a connection for each call."""

    def __init__(self, grpc_socket: str, token: str) -> None:
        self._path = os.path.join(os.path.dirname(grpc_socket), "direct")
        self._greeting = _frame(_TOKEN, token.encode())
        self._idle: list[Line] = []
        self._open: set[socket.socket] = set()
        self._closed = False

    def begin(self, method: str, *, streams: bool) -> "Line | None":
        """Start a call, or return None if gRPC is to make it: the socket takes only so many connections."""
        try:
            line = self._idle.pop()
        except IndexError:
            try:
                line = self._dial()
            except DirectError:
                return None
        line.begin(_frame(_METHOD, method.encode()), streams=streams)
        return line

    def hang_up(self) -> None:
        """End every call. A socket in use is closed by its own thread, or its number could be reused under it."""
        self._closed = True
        for connection in [*self._open]:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().drop()

    def answers(self) -> bool:
        """Tell a busy owner from a paused one."""
        try:
            self._dial().drop()
        except DirectError as refusal:
            return refusal.outcome.code != _UNAVAILABLE
        return True

    def put_back(self, line: "Line") -> None:
        if len(self._idle) < _IDLE_LINES and not self._closed:
            self._idle.append(line)
        else:
            line.drop()

    def forget(self, connection: socket.socket) -> None:
        self._open.discard(connection)
        connection.close()

    def _dial(self) -> "Line":
        connection = socket.socket(socket.AF_UNIX)
        self._open.add(connection)
        line = Line(self, connection)
        try:
            if self._closed:
                raise unavailable("the connection was closed")
            line.greet(self._path, self._greeting)
        except BaseException:
            line.drop()
            raise
        return line


class Line:
    """One connection, and the call that is on it. It waits for as long as the owner shows signs of life."""

    def __init__(self, lines: Lines, connection: socket.socket) -> None:
        self._lines = lines
        self._socket = connection
        self._greeted = self._streams = self._reusable = False
        self._unsent = self._unread = b""
        self._data = memoryview(b"")

    def greet(self, path: str, greeting: bytes) -> None:
        connection, patience = self._socket, struct.pack("ll", _SILENT_SECONDS, 0)
        try:
            # The kernel's timeouts, not Python's: a large message then takes one call, and the GIL once.
            connection.settimeout(None)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, patience)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, patience)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _WINDOW_BYTES)
            connection.connect(path)
        except OSError as error:
            raise _broken(error) from None
        self._write(greeting)
        self.receive()
        self._greeted = True

    def begin(self, method: bytes, *, streams: bool) -> None:
        self._unsent, self._streams, self._reusable = method, streams, False

    def send(self, message: Message) -> None:
        """Return once the message's memory is no longer needed."""
        start = (
            self._unsent + _HEADER.pack(_MESSAGE, len(message.head), min(message.size, _REFUSED_BYTES)) + message.head
        )
        self._unsent = b""
        if message.size <= _SMALL_BYTES * len(message.data):
            self._write(b"".join([start, *message.buffers()]))
            return
        self._write(start)
        for data in message.data:
            for run in _runs(data):
                self._write(np.frombuffer(run, np.uint8))

    def end(self) -> None:
        if self._streams:
            self._write(_frame(_END, b""))

    def receive(self) -> Reply | None:
        """Return the next response, whose data the one after overwrites, or None at the end of the call."""
        kind, head_size, size = _HEADER.unpack(self._take(_HEADER.size))
        head = self._take(head_size)
        if kind == _MESSAGE:
            return head, self._take_data(size)
        if head:
            raise DirectError(ops.Outcome.FromString(head))
        self._reusable = True
        return None

    def close(self) -> None:
        if self._reusable:
            self._reusable = False
            self._lines.put_back(self)
        else:
            self.drop()

    def drop(self) -> None:
        self._lines.forget(self._socket)

    def _write(self, data: Any) -> None:
        while len(data):
            try:
                sent = self._socket.send(data, _NO_SIGNAL)
            except BlockingIOError:
                self._wait_on()
            except OSError as error:
                if error.errno is None:
                    raise
                # The next receive says why. Nothing more may follow half a frame.
                with contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_WR)
                return
            else:
                data = memoryview(data)[sent:]

    def _take(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._unread += self._read(self._socket.recv, max(_READ_BYTES, size - len(self._unread)))
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken

    def _take_data(self, size: int) -> memoryview:
        if size <= len(self._unread):
            return memoryview(self._take(size))
        if len(self._data) < size:
            self._data = np.empty(size, np.uint8).data
        data, filled = self._data[:size], len(self._unread)
        data[:filled] = self._take(filled)
        while filled < size:
            filled += self._read(self._socket.recv_into, data[filled:], 0, socket.MSG_WAITALL)
        return data

    def _read(self, call: Any, *arguments: Any) -> Any:
        while True:
            try:
                got = call(*arguments)
            except BlockingIOError:
                self._wait_on()
                continue
            except OSError as error:
                raise _broken(error) from None
            if not got:
                raise unavailable("the connection was closed")
            return got

    def _wait_on(self) -> None:
        if not (self._greeted and self._lines.answers()):
            raise unavailable("journald does not answer")
