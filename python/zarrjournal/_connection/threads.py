"""Blocking calls from zarr-python's event loop."""

import asyncio
import functools
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_QUICK_SECONDS = 0.002


async def off_loop[T](function: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_pool(), function, *arguments)


class Pace:
    """Makes small calls on the loop itself while they are quicker than a handover to a thread and back.

    On NFS or in a bucket they are not, and threads let them overlap.
    """

    def __init__(self) -> None:
        self._usual_seconds = _QUICK_SECONDS

    async def run[T](self, function: Callable[..., T], *arguments: Any) -> T:
        if self._usual_seconds < _QUICK_SECONDS:
            return self._timed(function, *arguments)
        return await off_loop(self._timed, function, *arguments)

    def _timed[T](self, function: Callable[..., T], *arguments: Any) -> T:
        began = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            self._usual_seconds += (min(time.perf_counter() - began, 8 * _QUICK_SECONDS) - self._usual_seconds) / 8


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # Not the loop's own pool: that is sized for computing, and these threads wait for fsyncs, which
    # they share, and at times for codecs that need that pool.
    return ThreadPoolExecutor(64, "zarrjournal")


os.register_at_fork(after_in_child=_pool.cache_clear)
