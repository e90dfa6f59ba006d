"""A process's services, and what becomes of them when it forks or exits."""

import atexit
import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Iterator

from zarrjournal._connection.address import Address
from zarrjournal._connection.service import Service

# A Dask worker meets any number of stores, and closes none. Only the latest so many keep their sockets.
_CONNECTED_SERVICES = 32

_services: dict[Address, Service] = {}
_private: set[Service] = set()
_closers: dict[object, Callable[[], None]] = {}
_lock = threading.Lock()
_exit_hooked = False


def service_at(address: Address) -> Service:
    service = _services.get(address) or _register(address)
    if not _exit_hooked:
        _hook_exit()
    return service


def _register(address: Address) -> Service:
    with _lock:
        service = _services.setdefault(address, Service(address))
        displaced = [*itertools.islice(reversed(_services.values()), _CONNECTED_SERVICES, _CONNECTED_SERVICES + 1)]
    for each in displaced:
        each.hang_up_if_idle()
    return service


@contextlib.contextmanager
def private_service(address: Address) -> Iterator[Service]:
    """Yield a service that no store shares, and leave its journald afterwards."""
    service, holder = Service(address), object()
    service.hold(holder)
    with _lock:
        _private.add(service)
    try:
        yield service
    finally:
        try:
            service.release(holder)
        finally:
            with _lock:
                _private.discard(service)


def open_service(address: Address, wait: float, holder: object, version: str) -> tuple[Address, int]:
    """Connect and hold. Return the address with the canonical location and the journal's id, and the version."""
    with private_service(address) as first:
        location, hello = first.connect(wait).endpoint.location, first.hello(version)
        service = service_at(address._replace(location=location, journal=hello.journal))
        service.hold(holder)
        if not service.adopt(first):
            try:
                hello = service.hello(version)
            except BaseException:
                service.release(holder)
                raise
            first.hang_up()
        return service.address, hello.version


def close_at_exit(holder: object, close: Callable[[], None] | None) -> None:
    """Have `close` called if the process ends while this holder is open. None takes that back."""
    if close is None:
        _closers.pop(holder, None)
    else:
        _closers[holder] = close


def _hook_exit() -> None:
    """Register late, since multiprocessing forgets a parent's exit functions in the child."""
    global _exit_hooked
    _exit_hooked = True
    atexit.register(_at_exit)


def _at_exit() -> None:
    with contextlib.ExitStack() as stack:  # It runs every step, the last first, and reports what fails.
        for service in [*_services.values()]:
            if not service.address.start:
                service.timeout = 0  # A script that is done does not wait for somebody to start a journald.
            stack.callback(service.release)
        for close in [*_closers.values()]:
            stack.callback(close)


def _before_fork() -> None:
    _lock.acquire()
    for service in (*_services.values(), *_private):
        service.before_fork()


def _after_fork(*, in_child: bool) -> None:
    global _exit_hooked
    for service in (*_services.values(), *_private):
        service.after_fork(in_child=in_child)
    if in_child:
        _closers.clear()
        _private.clear()
        _exit_hooked = False
    _lock.release()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=lambda: _after_fork(in_child=False),
    after_in_child=lambda: _after_fork(in_child=True),
)
