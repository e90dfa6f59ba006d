"""Running the Go commands, which alone know the journal's folder."""

import contextlib
import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zarrjournal_bin
from zarrjournal._connection.address import Address, StorageOptions
from zarrjournal.errors import JournalError, from_status

# Seconds that a journald which has let go of its store may take to exit.
_EXIT_PATIENCE = 10.0

# For each journald that this process started and that still runs as an owner, the thread that will collect its exit.
_reapers: dict[int, threading.Thread] = {}
os.register_at_fork(after_in_child=_reapers.clear)


@dataclass(frozen=True)
class Endpoint:
    """Where a journald listens. Its pid is zero if its process cannot be seen from here."""

    location: str
    target: str
    token: str = field(repr=False)
    certificate: str
    server_name: str
    pid: int

    @property
    def started_here(self) -> bool:
        return self.pid in _reapers


def find_owner(address: Address, wait: float) -> Endpoint:
    """Return where the store's owner listens. If there is none, start one if the address allows that."""
    flags = [f"--wait={wait:f}s", *["--rejoin"] * bool(address.journal)]
    if not address.start:
        line = ["zj", "connect", "--json", *flags]
    else:
        line = ["journald", "--on-demand", "--until-closed", *flags]
        line += [f"--listen={address.listen}"] * bool(address.listen)
    endpoint, child = _start(line, address, subprocess.DEVNULL)
    if endpoint.pid != child.pid:
        child.wait()
        return endpoint

    def reap() -> None:
        child.wait()
        _reapers.pop(child.pid, None)

    _reapers[child.pid] = reaper = threading.Thread(target=reap, name="zarrjournal journald", daemon=True)
    try:
        reaper.start()
    except RuntimeError:  # Python may refuse a thread while it exits, and then the system collects the child.
        del _reapers[child.pid]
    return endpoint


def start_private(address: Address) -> tuple[Endpoint, subprocess.Popen[bytes]]:
    """Start a journald for this process alone. It exits when its stdin closes."""
    line = ["journald", f"--{address.mode}", "--private"]
    # One that spools is the owner while it compacts.
    line += [f"--listen={address.listen}"] * bool(address.listen and address.mode == "spool")
    return _start(line, address, subprocess.PIPE)


def run_part(part: int, *, parts: int, address: Address) -> None:
    """Merge a part of the store's plan. It takes one core, as a scheduler expects of a task."""
    line = ["compact", "run", "--json", f"--part={part}/{parts}", "--", address.location]
    with reports_of(line, address.options, environment={"GOMAXPROCS": "1"}) as reports:
        list(reports)


@contextlib.contextmanager
def reports_of(
    line: list[str], options: StorageOptions, stdin: str = "", environment: Mapping[str, str] | None = None
) -> Iterator[Iterator[Any]]:
    """Run a command, and give the lines of JSON that it prints. If it fails, they end in its error.

    The command has ended when the block has: an exception, such as Ctrl-C's, stops it.
    """
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            line,
            executable=zarrjournal_bin.find("zj"),
            env=_environment(options) | dict(environment or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
        ) as child,
    ):

        def reports() -> Iterator[Any]:
            assert child.stdin is not None
            assert child.stdout is not None
            with contextlib.suppress(BrokenPipeError), child.stdin:  # The command may have failed already.
                child.stdin.write(stdin.encode())
            yield from map(json.loads, child.stdout)
            if child.wait() != 0:
                stderr.seek(0)
                raise _failure(line[0], child.returncode, stderr.read())

        try:
            yield reports()
        finally:
            child.terminate()
            child.wait()


def await_exit(endpoint: Endpoint) -> None:
    """Return once a journald that is on its way out has ended."""
    if reaper := _reapers.get(endpoint.pid):
        reaper.join(_EXIT_PATIENCE)
        return
    deadline = time.monotonic() + _EXIT_PATIENCE
    while endpoint.pid and _is_running(endpoint.pid) and time.monotonic() < deadline:
        time.sleep(0.001)


def _is_running(pid: int) -> bool:
    try:
        with contextlib.suppress(PermissionError):
            os.kill(pid, 0)
    except ProcessLookupError:
        return False
    # In a container, it may be that nobody collects an orphan that has ended.
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    return True


def _start(line: list[str], address: Address, stdin: int) -> tuple[Endpoint, subprocess.Popen[bytes]]:
    """Start a command, and return once it has printed an endpoint."""
    # Nobody would drain a pipe, so errors go to a file. In a session of its own, the child is spared a REPL's Ctrl-C.
    with tempfile.TemporaryFile() as stderr:
        child = subprocess.Popen(
            [*line, "--", address.location],
            executable=zarrjournal_bin.find("zj"),
            env=_environment(address.options),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )
        assert child.stdout is not None
        try:
            with child.stdout:
                printed = child.stdout.readline()
        except BaseException:
            child.terminate()
            raise
        if printed:
            report = json.loads(printed)
            texts = (report[name] for name in ("location", "target", "token", "certificate", "server_name"))
            return Endpoint(*texts, pid=int(report.get("pid", 0))), child  # type: ignore[misc]
        end_private(child)
        stderr.seek(0)
        raise _failure(line[0], child.returncode, stderr.read())


def end_private(child: subprocess.Popen[bytes]) -> None:
    if child.stdin is not None:
        child.stdin.close()
    child.wait()


def _environment(options: StorageOptions) -> dict[str, str]:
    # Other users can read a command line, but not the environment.
    return os.environ | {"ZJ_STORAGE_OPTIONS": options.as_json()}


def _failure(command: str, status: int, stderr: bytes) -> JournalError:
    text = stderr.decode(errors="replace").strip()
    try:
        report = json.loads(text.rpartition("\n")[2])
        return from_status(report["code"], report["cause"], report.get("reason", ""), report.get("details"))
    except (ValueError, KeyError, TypeError):
        return JournalError(f"{command} ended with status {status}: {text}")
