"""Hosts in namespaces of their own, and the commands."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import zarrjournal_bin

CHECKOUT = Path(__file__).resolve().parents[3]


def report(command, *arguments):
    return json.loads(subprocess.check_output([zarrjournal_bin.find(command), *map(str, arguments), "--json"]))


class Host:
    """Its name is its address. Its namespaces end with its last process."""

    def __init__(self, number):
        self.address = f"10.77.0.{number}"
        self.processes = []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen(["unshare", "--net", "--uts", "sh", "-c", "echo; exec cat"], **pipes)
        self.pid = self._holder.pid
        if not self._holder.stdout.readline():
            raise PermissionError("cannot make a network namespace")
        self.run(sys.executable, "-Sc", f"import socket; socket.sethostname({self.address!r})")
        self.ip("link set lo up")

    def start(self, *line, **options):
        line = ["nsenter", f"--target={self.pid}", "--net", "--uts", *map(str, line)]
        self.processes.append(subprocess.Popen(line, text=True, start_new_session=True, **options))
        return self.processes[-1]

    def run(self, *line):
        process = self.start(*line, stdout=subprocess.PIPE)
        output, _ = process.communicate(timeout=120)
        assert process.returncode == 0, line
        return output

    def ip(self, *commands):
        for command in commands:
            self.run("ip", *command.split())

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self._holder.communicate()


def connect(first, *others):
    """Join hosts through a bridge on the first. No route leads anywhere else."""
    first.ip("link add lan type bridge")
    for number, host in enumerate(others):
        first.ip(
            f"link add port{number} type veth peer name lan netns {host.pid}", f"link set port{number} master lan up"
        )
    for host in (first, *others):
        host.ip(f"address add {host.address}/24 dev lan", "link set lan up")
