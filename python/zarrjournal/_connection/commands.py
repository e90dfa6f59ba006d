"""Running the Go commands, which alone know the journal's folder."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from typing import Any

import zarrjournal_bin
from zarrjournal.errors import JournalError, from_status


@dataclass(frozen=True)
class Endpoint:
    """Where a journald listens."""

    location: str
    target: str
    token: str = field(repr=False)
    certificate: str
    server_name: str

    @classmethod
    def from_report(cls, report: dict[str, str]) -> "Endpoint":
        return cls(*(report.get(name, "") for name in ("location", "target", "token", "certificate", "server_name")))


def zj(command: str, *arguments: str, flags: tuple[str, ...] = ()) -> Any:
    """Run zj and return its JSON report."""
    return _run("zj", command, "--json", *flags, "--", *arguments)


def run_part(part: int, *, parts: int, location: str) -> None:
    """Merge a part of the store's plan. It takes one core, as a scheduler expects of a task."""
    _run("compact", "run", "--json", f"--part={part}/{parts}", "--", location, GOMAXPROCS="1")


def _run(program: str, *arguments: str, **environment: str) -> Any:
    done = subprocess.run(
        [program, *arguments],
        executable=zarrjournal_bin.find("zj"),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | environment,
    )
    if done.returncode != 0:
        raise _failure(program, done.returncode, done.stderr)
    return json.loads(done.stdout)


def start_private(location: str, flag: str) -> tuple[Endpoint, subprocess.Popen[bytes]]:
    """Start a journald for this process alone. It exits when its stdin closes."""
    line = ["journald", flag, "--private", "--", location]
    # A file, since nobody would drain a pipe; a new session, so that Ctrl-C in a REPL spares the child.
    with tempfile.TemporaryFile() as stderr:
        child = subprocess.Popen(
            line,
            executable=zarrjournal_bin.find("zj"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )
        assert child.stdout is not None
        if report := child.stdout.readline():
            return Endpoint.from_report(json.loads(report)), child
        child.communicate()
        stderr.seek(0)
        raise _failure("journald", child.returncode, stderr.read())


def _failure(command: str, status: int, stderr: bytes) -> JournalError:
    text = stderr.decode(errors="replace").strip()
    try:
        report = json.loads(text.rpartition("\n")[2])
        return from_status(report["code"], report["cause"], report.get("reason", ""), report.get("details"))
    except (ValueError, KeyError, TypeError):
        return JournalError(f"{command} ended with status {status}: {text}")
