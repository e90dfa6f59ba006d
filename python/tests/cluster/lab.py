"""Machines on a network of their own, from which no route leads anywhere else. Needs root.

A machine is either a guest with its own kernel, under User-Mode Linux, or a set of namespaces. Both see
this machine's programs, and have a private /tmp, /run and /mnt. Each lives in a PID namespace whose first
process waits on a pipe from the tests, so that nothing outlives them, however they end.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lab_agent
from cluster_support import CHECKOUT

ADDRESSES = {"server": "10.78.0.2", "n1": "10.78.0.11", "n2": "10.78.0.12"}
PATIENCE = 240

GUEST_START = """
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mkdir -p /dev/shm
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ip link set lo up
ip address add {address}/24 dev vec0
ip link set vec0 up
"""

COMMON_START = """
hostname {name}
mount -t tmpfs tmpfs /run
mkdir /run/outside
mount --rbind / /run/outside
for folder in /tmp /mnt; do mount -t tmpfs tmpfs $folder; done
for folder in {needed}; do mkdir -p "$folder"; mount --bind "/run/outside$folder" "$folder"; done
printf {hosts} > /run/hosts
mount --bind /run/hosts /etc/hosts
mkdir /mnt/shared
cd /tmp
exec env -i {environment} {agent}
"""


def at_once(*steps):
    with ThreadPoolExecutor(len(steps)) as pool:
        return [future.result() for future in [pool.submit(step) for step in steps]]


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.machines = []
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._holder.stdout.readline(), "cannot make a network namespace"
        self.network = f"/proc/{self._holder.pid}/ns/net"
        self.ip("link set lo up", "link add lan type bridge", "address add 10.78.0.1/24 dev lan", "link set lan up")

    def ip(self, *commands):
        line = ["nsenter", f"--net={self.network}", "ip", "-batch", "-"]
        subprocess.run(line, input="\n".join(commands), text=True, check=True)

    def socket(self):
        def make():  # in a thread that ends, since it cannot leave the namespace again
            with open(self.network) as network:
                os.setns(network, os.CLONE_NEWNET)
            return socket.socket()

        return at_once(make)[0]

    def close(self):
        for machine in self.machines:
            machine.power_off()
        self._holder.communicate()


class Machine:
    """A set of namespaces that runs on this machine's kernel."""

    def __init__(self, lab, name, imports=()):
        self.lab, self.name, self.address, self.imports = lab, name, ADDRESSES[name], imports
        self.console = lab.folder / f"{name}.log"
        self._power, self._sessions = None, []
        lab.machines.append(self)
        self.plug_in()

    def plug_in(self):
        self.lab.ip(f"address add {self.address}/24 dev lan")

    def starter(self, script):
        return ["unshare", "--uts", "--mount", "--pid", "--fork", "--mount-proc", script]

    def start_script(self):
        commands = [CHECKOUT / "bin", Path(sys.executable).parent, "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
        environment = {
            "PATH": ":".join(map(str, commands)),
            "HOME": "/tmp",
            "PYTHONPATH": CHECKOUT / "python",
            "SLURM_CONF": "/run/slurm/slurm.conf",
        }
        hosts = {"localhost": "127.0.0.1", **ADDRESSES}
        return COMMON_START.format(
            name=self.name,
            needed=shlex.join(map(str, [CHECKOUT, Path(sys.prefix).resolve(), sys.base_prefix, self.lab.folder])),
            hosts=shlex.quote("".join(f"{address} {name}\\n" for name, address in hosts.items())),
            environment=shlex.join(f"{name}={value}" for name, value in environment.items()),
            agent=shlex.join([sys.executable, lab_agent.__file__, self.address, *self.imports]),
        )

    def boot(self):
        script = self.lab.folder / f"{self.name}.sh"
        script.write_text("#!/bin/sh -e\nPATH=/usr/sbin:/usr/bin:/sbin:/bin\n" + self.start_script())
        script.chmod(0o755)
        until_the_pipe_closes = ["unshare", "--pid", "--fork", "sh", "-c", '"$@" & read -r _', "sh"]
        with self.console.open("a") as console:
            self._power = subprocess.Popen(
                ["nsenter", f"--net={self.lab.network}", *until_the_pipe_closes, *self.starter(script)],
                stdin=subprocess.PIPE,
                stdout=console,
                stderr=console,
                env=os.environ | {"TMPDIR": "/dev/shm"},  # where a guest's memory goes
            )
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return self.shell("true")
            except OSError:
                log = self.console.read_text(errors="replace")
                assert "Kernel panic" not in log, log
                assert time.monotonic() < deadline, f"{self.name} did not boot:\n{log}"
                time.sleep(0.2)

    def power_off(self):
        """Stop at once. A guest closes no connection, and returns no lease to a file server."""
        if self._power:
            self._power.communicate()
        self._power = None
        self.end_sessions()

    def python(self):
        """Start a Python process on the machine."""
        self._sessions.append(Session(self))
        return self._sessions[-1]

    def end_sessions(self):
        while self._sessions:
            self._sessions.pop().close()

    def shell(self, script):
        with Session(self) as session:
            return session.run("shell(script)", script=textwrap.dedent(script))


class Guest(Machine):
    """A machine with a kernel of its own, which can be an NFS client or server."""

    def __init__(self, lab, name, imports=(), disk=None):
        self.disk = disk
        super().__init__(lab, name, imports)

    def plug_in(self):
        self.lab.ip(f"tuntap add tap-{self.name} mode tap", f"link set tap-{self.name} master lan up")

    def starter(self, script):
        mac = "02:00:" + ":".join(f"{int(part):02x}" for part in self.address.split("."))
        return [
            *("linux.uml", "mem=2G", f"uml_dir={self.lab.folder}", "con=null", "con0=null,fd:1", "quiet"),
            *("root=/dev/root", "rootfstype=hostfs", "rootflags=/", "ro", f"init={script}"),
            f"vec0:transport=tap,ifname=tap-{self.name},mac={mac},gro=0,depth=128",
            *([f"ubd0={self.disk}"] if self.disk else []),
        ]

    def start_script(self):
        return GUEST_START.format(address=self.address) + super().start_script()

    def load_modules(self, *names):
        self.shell(f"""
            mkdir -p /run/kernel/lib
            ln -sfn /usr/lib/uml/modules /run/kernel/lib/modules
            modprobe --dirname /run/kernel --all {" ".join(names)}
        """)


class Session:
    """A Python process on a machine. Its variables last from one run to the next."""

    def __init__(self, machine):
        self.name = machine.name
        with machine.lab.socket() as connection:
            connection.settimeout(5)
            connection.connect((machine.address, lab_agent.PORT))
            connection.settimeout(PATIENCE)
            self._stream = connection.makefile("rw")

    def begin(self, source, **variables):
        print(json.dumps([textwrap.dedent(source), variables]), file=self._stream, flush=True)

    def result(self):
        reply = json.loads(self._stream.readline())
        assert "failure" not in reply, f"on {self.name}: {reply['failure']}"
        return reply["value"]

    def run(self, source, **variables):
        """Run some source, and return the value of its last expression."""
        self.begin(source, **variables)
        return self.result()

    def close(self):
        self._stream.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
