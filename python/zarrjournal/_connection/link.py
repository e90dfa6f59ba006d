"""The way to one journald: a gRPC channel and, on its host, the direct socket."""

import functools
import queue
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol
from urllib.parse import unquote

import grpc

from zarrjournal._connection import direct
from zarrjournal._connection import frames as _frames
from zarrjournal._connection.commands import Endpoint, end_private
from zarrjournal._connection.frames import Message, Reply
from zarrjournal.v1 import service_pb2 as api

_SERVICE = api.DESCRIPTOR.services_by_name["JournalService"]

_OPTIONS = (
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # A failure's message travels as metadata, and may quote long paths.
    ("grpc.max_metadata_size", 1 << 20),
    # Notice a paused owner.
    ("grpc.keepalive_time_ms", 5_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    # An open connection is what keeps a journald that we started alive.
    ("grpc.client_idle_timeout_ms", 2**31 - 1),
    # A new link must not inherit a broken connection, or a parent process's.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_channelz", 0),
    ("SingleThreadedUnaryStream", 1),
)


@functools.cache
def _keep_grpc_running() -> grpc.Channel:
    """gRPC shuts down in the background after its last channel closes, and a child forked meanwhile hangs."""
    return grpc.insecure_channel("unix:/dev/null", _OPTIONS)  # never called, so it never connects


class Call(Protocol):
    """A call under way, for one thread at a time. It must be closed."""

    def send(self, message: Message) -> None: ...
    def end(self) -> None: ...
    def receive(self) -> Reply | None: ...
    def close(self) -> None: ...


class _GrpcCall:
    def __init__(self, start: Callable[[Any], Any], *, streams: bool) -> None:
        self._start = start
        self._streams = streams
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        # gRPC's own thread takes the requests of a stream, and so copies one at a time.
        self._responses: Any = start(map(Message.joined, iter(self._outbox.get, None))) if streams else iter(())

    def send(self, message: Message) -> None:
        if self._streams:
            self._outbox.put(message)
        else:
            answer = self._start(message.joined())
            self._responses = iter([answer]) if isinstance(answer, bytes) else answer

    def end(self) -> None:
        self._outbox.put(None)

    def receive(self) -> Reply | None:
        response = next(self._responses, None)
        return None if response is None else _frames.split(response)

    def close(self) -> None:
        self.end()
        if isinstance(self._responses, grpc.RpcContext):
            self._responses.cancel()


class Link:
    """Calls take and return serialized messages, so that callers decide how often data is copied."""

    def __init__(self, endpoint: Endpoint, child: subprocess.Popen[bytes] | None = None) -> None:
        _keep_grpc_running()
        self.endpoint = endpoint
        self.closed = False
        self.greeted = False
        self.child = child
        self.callers: list[None] = []  # Its length counts the threads in a call, without a lock.
        self._authorization = (("authorization", f"Bearer {endpoint.token}"),)
        if endpoint.certificate:
            trusted = grpc.ssl_channel_credentials(endpoint.certificate.encode())
            name = ("grpc.ssl_target_name_override", endpoint.server_name)
            self._channel = grpc.secure_channel(endpoint.target, trusted, (*_OPTIONS, name))
        else:
            self._channel = grpc.insecure_channel(endpoint.target, _OPTIONS)
        local = endpoint.target.startswith("unix:")
        self._lines = direct.Lines(unquote(endpoint.target.removeprefix("unix:")), endpoint.token) if local else None
        self._methods: dict[str, Any] = {}
        for method in _SERVICE.methods:
            kind = "_".join("stream" if s else "unary" for s in (method.client_streaming, method.server_streaming))
            path = f"/{_SERVICE.full_name}/{method.name}"
            self._methods[method.name] = getattr(self._channel, kind)(path, _registered_method=True)

    @property
    def is_local(self) -> bool:
        return self._lines is not None

    def call(self, method: str, request: bytes | Iterator[bytes], timeout: float | None = None) -> Any:
        """Return the response, or for a streaming method an iterator of them."""
        response = self._methods[method](request, timeout, self._authorization)
        if response is None:  # grpcio may report success without a response if the channel closes just then.
            raise direct.unavailable("the connection was closed")
        return response

    def begin(self, method: str) -> Call:
        streams, line = method == "WriteStream", None
        if self._lines is not None and method in direct.METHODS:
            line = self._lines.begin(f"/{_SERVICE.full_name}/{method}", streams=streams)
        return line or _GrpcCall(functools.partial(self.call, method), streams=streams)

    def exchange[T](self, method: str, requests: Iterable[Message], consume: Callable[[Iterator[Reply]], T]) -> T:
        """Send all requests, then pass the responses to `consume`. Each one's data lasts until the next."""
        call = self.begin(method)
        try:
            for request in requests:
                call.send(request)
            call.end()
            return consume(iter(call.receive, None))
        finally:
            call.close()

    def hang_up(self) -> None:
        """Cancel all calls, and return once no thread is inside gRPC for this link."""
        self.closed = True
        if self._lines is not None:
            self._lines.hang_up()
        self._channel.close()
        deadline = time.monotonic() + 1  # In a signal handler, this very thread may be one of the callers.
        while self.callers and time.monotonic() < deadline:
            time.sleep(0.0005)

    def close(self) -> None:
        self.hang_up()
        if self.child is not None:
            end_private(self.child)


def only(replies: Iterator[Reply]) -> bytes:
    """Return a call's single response."""
    ((head, _),) = replies
    return head
