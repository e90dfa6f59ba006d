"""Blocking calls from zarr-python's event loop."""

import asyncio
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


async def off_loop[T](function: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_pool(), function, *arguments)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # Not the loop's own pool: that is sized for computing, and these threads wait for fsyncs, which
    # they share, and at times for codecs that need that pool.
    return ThreadPoolExecutor(64, "zarrjournal")


os.register_at_fork(after_in_child=_pool.cache_clear)
