"""Finding a store's journald, and finding it again. One Service is shared by all of a process's threads."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

import grpc

from zarrjournal._connection.commands import Endpoint, start_private, zj
from zarrjournal._connection.direct import DirectError
from zarrjournal._connection.link import Link
from zarrjournal._connection.outcomes import error_of, outcome_of
from zarrjournal.errors import UnavailableError
from zarrjournal.v1 import service_pb2 as api

_OWNER_LOST = {grpc.StatusCode[name].value[0] for name in ("UNAVAILABLE", "UNAUTHENTICATED", "CANCELLED")}

# What a call on a Link raises: grpcio reports a closed channel as a ValueError.
LINK_ERRORS = (grpc.RpcError, DirectError, ValueError)

type Mode = Literal["live", "read-only", "spool"]


class Address(NamedTuple):
    """How to reach a store from any process. It holds no secret."""

    location: str
    mode: Mode
    start: bool
    listen: str | None
    timeout: float


class Session:
    """Numbers writes, so that journald applies a resent one once."""

    def __init__(self) -> None:
        self.id = os.urandom(16)
        self.counter = 0


class Outage:
    """Paces the attempts of one call, and ends them."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._deadline = time.monotonic() + address.timeout
        self._pause = 0.0

    def wait(self, cause: str) -> None:
        if self._pause and time.monotonic() > self._deadline:
            location, timeout = self._address.location, self._address.timeout
            raise UnavailableError(f"no journald served {location} for {timeout:g} s: {cause}") from None
        time.sleep(self._pause)
        self._pause = min(1.0, 2 * self._pause + 0.01)


class Service:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.mark = b""
        self.idle_sessions: list[Session] = []
        self.current: Link | None = None
        self._holders: set[object] = set()
        self._lock = threading.Lock()

    def call[T](self, attempt: Callable[[Link], T]) -> T:
        """Run `attempt` until an owner answers it."""
        outage = None
        while True:
            link = self.current or self.connect()
            try:
                link.callers.append(None)
                try:
                    return attempt(link)
                finally:
                    link.callers.pop()
            except LINK_ERRORS as error:
                outage = self.recover(link, error, outage)

    def recover(self, link: Link, error: Exception, outage: Outage | None) -> Outage:
        """Return when it is time to try again, or raise what `error` means."""
        if isinstance(error, grpc.RpcError):
            error = DirectError(outcome_of(error))
        cause = str(error)
        if isinstance(error, DirectError):
            if error.outcome.code not in _OWNER_LOST:
                raise error_of(error.outcome) from None
        elif not link.closed:
            raise error
        if outage is None or link.closed:  # if this process hung up, the owner has not failed this call
            outage = Outage(self.address)
        self._drop(link)
        outage.wait(cause)
        return outage

    def connect(self, found: Endpoint | None = None) -> Link:
        """Return the link, making one if there is none, or if the owner was `found` elsewhere."""
        with self._lock:
            if self.current is not None and found not in (None, self.current.endpoint):
                self.current.close()
                self.current = None
            if self.current is None:
                if self.address.mode == "live":
                    self.current = Link(found or _find_owner(self.address, self.address.timeout))
                else:
                    self.current = Link(*start_private(self.address.location, f"--{self.address.mode}"))
            return self.current

    def hello(self, version: str = "") -> int:
        request = api.HelloRequest(version=version).SerializeToString()
        response = api.HelloResponse.FromString(self.call(lambda link: link.call("Hello", request)))
        self.mark = response.mark
        return response.version

    def take_session(self) -> Session:
        """Return the last one put in `idle_sessions`. A write given up there cannot land on top of the next."""
        try:
            return self.idle_sessions.pop()
        except IndexError:
            return Session()

    def newest_mark(self) -> bytes:
        if not self.mark:
            self.hello()
        return self.mark

    def hold(self, holder: object) -> None:
        with self._lock:
            self._holders.add(holder)

    def release(self, holder: object) -> None:
        """Disconnect once the last holder is gone, so that journald can exit. A later call connects again."""
        with self._lock:
            self._holders.discard(holder)
            link = None if self._holders else self.current
        if link is not None:
            self._drop(link)

    def before_fork(self) -> None:
        """Hang up, since a child crashes if another thread was inside gRPC. Cancelled calls are resent."""
        self._lock.acquire()
        if self.current is not None:
            self.current.hang_up()

    def after_fork(self, *, in_child: bool) -> None:
        old, self.current = self.current, None
        if in_child:
            self.idle_sessions.clear()
            self._holders.clear()
            if old is not None and old.child is not None and old.child.stdin is not None:
                old.child.stdin.close()  # so that the parent's private journald ends with the parent
        elif old is not None:
            self.current = Link(old.endpoint, old.child)
            with contextlib.suppress(*LINK_ERRORS):  # only a call connects, and a connection keeps journald alive
                self.current.call("Hello", b"", timeout=1)
        self._lock.release()

    def _drop(self, link: Link) -> None:
        with self._lock:
            if self.current is link:
                self.current = None
                link.close()


_services: dict[Address, Service] = {}
_registry_lock = threading.Lock()


def service_at(address: Address) -> Service:
    return _services.get(address) or _register(address, Service(address))


def _register(address: Address, service: Service) -> Service:
    with _registry_lock:
        return _services.setdefault(address, service)


def locate(address: Address, wait: float) -> Address:
    """Connect, and return the address with the store's canonical location."""
    if address.mode == "live":
        owner = _find_owner(address, wait)
        address = address._replace(location=owner.location)
        service_at(address).connect(owner)
        return address
    if "://" not in address.location:
        address = address._replace(location=os.path.realpath(address.location))
    service = service_at(address)
    canonical = address._replace(location=service.connect().endpoint.location)
    if _register(canonical, service) is not service:
        service.release(None)
    return canonical


def _find_owner(address: Address, wait: float) -> Endpoint:
    flags = [f"--wait={wait:f}s"]
    if address.start:
        flags.append("--start")
    if address.listen:
        flags.append(f"--listen={address.listen}")
    return Endpoint.from_report(zj("connect", address.location, flags=tuple(flags)))


def _before_fork() -> None:
    _registry_lock.acquire()
    for service in set(_services.values()):
        service.before_fork()


def _after_fork(*, in_child: bool) -> None:
    for service in set(_services.values()):
        service.after_fork(in_child=in_child)
    _registry_lock.release()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=lambda: _after_fork(in_child=False),
    after_in_child=lambda: _after_fork(in_child=True),
)
