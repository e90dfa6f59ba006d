"""Finding a store's journald, finding it again, and leaving it. All of a process's threads share one Service."""

import contextlib
import os
import threading
import time
from collections.abc import Callable

import grpc

from zarrjournal._connection.address import Address
from zarrjournal._connection.commands import await_exit, find_owner, start_private
from zarrjournal._connection.direct import DirectError
from zarrjournal._connection.link import Link
from zarrjournal._connection.outcomes import error_of, outcome_of
from zarrjournal._connection.threads import Pace
from zarrjournal.errors import UnavailableError, from_status
from zarrjournal.v1 import service_pb2 as api

_OWNER_LOST = {grpc.StatusCode[name].value[0] for name in ("UNAVAILABLE", "UNAUTHENTICATED", "CANCELLED")}
_STALE = grpc.StatusCode.FAILED_PRECONDITION.value[0]

# What a call on a Link raises: grpcio reports a closed channel as a ValueError.
LINK_ERRORS = (grpc.RpcError, DirectError, ValueError)


class Session:
    """Numbers writes, so that journald applies a resent one once."""

    def __init__(self) -> None:
        self.id = os.urandom(16)
        self.counter = 0


class Outage:
    """Paces the attempts of one call, and ends them."""

    def __init__(self, location: str, timeout: float) -> None:
        self._failure = f"no journald served {location} for {timeout:g} s"
        self._deadline = time.monotonic() + timeout
        self._pause = 0.0

    @property
    def remaining(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def wait(self, cause: str) -> None:
        if self._pause and not self.remaining:
            raise UnavailableError(f"{self._failure}: {cause}") from None
        time.sleep(self._pause)
        self._pause = min(1.0, 2 * self._pause + 0.01)


class Service:
    """The link to one journal's journald, with the sessions that write to it.

    A store that `open` returned *holds* the service. A copy, such as one on a Dask worker, only uses it:
    journald may exit under a copy, whose next call then starts another.
    """

    def __init__(self, address: Address) -> None:
        self.address = address
        self.timeout = address.timeout
        self.mark = b""
        self.pace = Pace()
        self.idle_sessions: list[Session] = []
        self.current: Link | None = None
        self._holders: set[object] = set()
        self._lock = threading.Lock()

    def call[T](self, attempt: Callable[[Link], T], *, greets: bool = True) -> T:
        """Run `attempt` until an owner answers it."""
        outage = None
        while True:
            link = self.current or self.connect(self.timeout if outage is None else outage.remaining)
            try:
                link.callers.append(None)
                try:
                    if greets and not link.greeted:
                        self._greet(link)
                    return attempt(link)
                finally:
                    link.callers.pop()
            except LINK_ERRORS as error:
                outage = self.recover(link, error, outage)
            except _Replaced:
                self._leave(link)
                message = f"the journal of {self.address.location} was removed or replaced after this handle was opened"
                raise from_status(_STALE, message, "journal_replaced") from None

    def recover(self, link: Link, error: Exception, outage: Outage | None) -> Outage:
        """Return when it is time to try again, or raise what `error` means."""
        if isinstance(error, grpc.RpcError):
            error = DirectError(outcome_of(error))
        if isinstance(error, DirectError):
            if error.outcome.code not in _OWNER_LOST:
                raise error_of(error.outcome) from None
        elif not link.closed:
            raise error
        if outage is None or link.closed:  # If this process hung up, the owner has not failed this call.
            outage = Outage(self.address.location, self.timeout)
        if self._take(link):
            link.close()
        outage.wait(str(error))
        return outage

    def connect(self, wait: float) -> Link:
        """Return the link, and make one if there is none."""
        with self._lock:
            if self.current is None:
                live = self.address.mode == "live"
                self.current = Link(find_owner(self.address, wait)) if live else Link(*start_private(self.address))
            return self.current

    def hello(self, version: str = "") -> api.HelloResponse:
        return self.call(lambda link: self._greet(link, version), greets=False)

    def adopt(self, other: "Service") -> bool:
        """Take over another service's link, unless this one has a link that is as good."""
        with self._lock:
            old, new = self.current, other.current
            if new is None or (old is not None and (self.address.mode != "live" or old.endpoint == new.endpoint)):
                return False
            self.current, self.mark, other.current = new, other.mark, None
        if old is not None:
            old.close()
        return True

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

    def release(self, holder: object = None) -> None:
        """Leave once the last holder is gone, so that journald can exit. A later call connects again."""
        with self._lock:
            self._holders.discard(holder)
            link = None if self._holders else self.current
        if link is not None:
            self._leave(link)

    def hang_up(self) -> None:
        if (link := self.current) is not None and self._take(link):
            link.close()

    def hang_up_if_idle(self) -> None:
        """Free the sockets of a service that only copies have used. A private journald stays, for its jobs."""
        link = self.current
        if link is not None and link.child is None and not (self._holders or link.callers):
            self.hang_up()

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
                old.child.stdin.close()  # The parent's private journald must end with the parent.
        elif old is not None:
            self.current = Link(old.endpoint, old.child)
            # Only a call connects, and a connection keeps journald alive. The next call meets any failure again.
            with contextlib.suppress(_Replaced, *LINK_ERRORS):
                self._greet(self.current, timeout=1)
        self._lock.release()

    def _greet(self, link: Link, version: str = "", timeout: float | None = None) -> api.HelloResponse:
        start = self.address.start
        # A copy that cannot start another journald has to keep this one.
        request = api.HelloRequest(version=version, passing=start and not self._holders, may_own=start)
        response = api.HelloResponse.FromString(link.call("Hello", request.SerializeToString(), timeout))
        if self.address.journal not in (0, response.journal):
            raise _Replaced
        self.mark, link.greeted = response.mark, True
        return response

    def _take(self, link: Link) -> bool:
        """Make the link the caller's to close, unless another thread has."""
        with self._lock:
            if self.current is not link:
                return False
            self.current = None
            return True

    def _leave(self, link: Link) -> None:
        if not self._take(link):
            return
        starter = link.endpoint.started_here
        try:
            request = api.LeaveRequest(starter=starter).SerializeToString()
            stopped = link.child is None and api.LeaveResponse.FromString(link.call("Leave", request)).stopped
        except LINK_ERRORS:  # It is on its way out, or exits once it notices that this process has gone.
            stopped = starter and not link.closed
        finally:
            link.close()
        if stopped:
            await_exit(link.endpoint)


class _Replaced(Exception):
    """The journald that answers has another journal."""
