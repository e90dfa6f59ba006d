"""Starting processes outside the clock, and ending them."""

import functools
import gc
import multiprocessing
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import zarrjournal
import zarrjournal_bin

CHECKOUT = Path(__file__).resolve().parents[2]
PATIENCE = 300.0  # seconds, for what has no limit of its own

# It sets up in a new process, and returns the work to time.
type Task = Callable[[], Callable[[], Any]]

_racers: list[tuple[BaseProcess, Connection]] = []
_CONTEXT = multiprocessing.get_context("forkserver")
# Not icechunk: importing it starts threads, for which a forked process would wait for ever.
_CONTEXT.set_forkserver_preload(
    ["dask.array", "distributed", "tensorstore", "tiledb", "xarray", "zarrjournal", "zarrs"]
)


class Stopwatch:
    def __init__(self) -> None:
        self._began = time.perf_counter()

    def __call__(self) -> float:
        return time.perf_counter() - self._began


def seconds(work: Callable[[], object]) -> float:
    clock = Stopwatch()
    work()
    return clock()


@dataclass(frozen=True)
class Finish:
    clock: Stopwatch  # still running
    seconds: float
    answers: list[Any]


def race(tasks: Iterable[Task], limit: float = PATIENCE) -> Finish:
    """Give each task a process, and start the clock when all are set up. Past the limit, raise TimeoutError.

    The processes then sleep until their store's block ends: an exit takes cores, which no peer is charged for.
    """
    pipes = []
    try:
        for task in tasks:
            ours, theirs = _CONTEXT.Pipe()
            process = _CONTEXT.Process(target=_serve, args=(task, theirs))
            process.start()
            theirs.close()
            _racers.append((process, ours))
            pipes.append(ours)
        _gather(pipes, PATIENCE)
        clock = Stopwatch()
        for pipe in pipes:
            pipe.send(None)
        answers = _gather(pipes, limit)
        return Finish(clock, clock(), answers)
    except BaseException:
        _end_racers()
        raise


def _end_racers() -> None:
    while _racers:
        process, _ = _racers.pop()
        assert process.pid is not None
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()


def _gather(pipes: list[Connection], limit: float) -> list[Any]:
    clock, answers = Stopwatch(), []
    for pipe in pipes:
        if not pipe.poll(max(0, limit - clock())):
            raise TimeoutError
        answers.append(pipe.recv())
        if isinstance(answers[-1], ChildProcessError):
            raise answers[-1]
    return answers


def _serve(task: Task, pipe: Connection) -> None:
    os.setpgid(0, 0)  # so that its own children end with it
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.freeze()  # the other contenders' imports must not slow collections
    try:
        work = task()
        pipe.send(None)
        pipe.recv()
        pipe.send(work())
    except Exception:
        pipe.send(ChildProcessError(traceback.format_exc()))
    pipe.poll(None)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.killpg(0, signal.SIGKILL)


@functools.cache
def _stores_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="zarrjournal-bench-")


@contextmanager
def new_store() -> Iterator[str]:
    """Yield a path in $TMPDIR, on a disk that has nothing left to write.

    Its files are emptied afterwards, and removed only when the run ends. For some seconds after a
    removal ext4 can take ten times as long to create a file, which the next trial would pay for.
    """
    folder = tempfile.mkdtemp(dir=_stores_folder().name)
    os.sync()
    try:
        yield f"{folder}/data.zarr"
    finally:
        _end_racers()
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(FileNotFoundError):  # a contender that gave up may still be renaming
                    os.truncate(os.path.join(parent, name), 0)


@dataclass(frozen=True)
class Journald:
    store: zarrjournal.JournalStore
    pid: int

    def peak_mib(self) -> float:
        """Return the peak resident size. Linux only."""
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1024


@contextmanager
def journald(path: str) -> Iterator[Journald]:
    """Run a journald with its default settings."""
    with subprocess.Popen([zarrjournal_bin.find("journald"), path]) as process:
        try:
            with zarrjournal.open(path, start=False, compact=False, timeout=PATIENCE) as store:
                yield Journald(store, process.pid)
        finally:
            process.kill()


@functools.cache
def go_client() -> str:
    """Build bench/goclient, and return its path."""
    program = str(CHECKOUT / "bin" / "goclient")
    build = ["go", "build", "-o", program, "./bench/goclient"]
    subprocess.run(build, cwd=CHECKOUT, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return program
