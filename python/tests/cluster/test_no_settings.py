"""`zarrjournal.open(path)` and nothing else, on several hosts and in containers. Namespaces stand in for both."""

import json
import os
import select
import shutil
import subprocess
import sys
import tempfile

import numpy as np
import psutil
import pytest
import zarr
from cluster_support import Host, connect

import zarrjournal_bin

pytestmark = pytest.mark.servers

ZJ, COMPACT = zarrjournal_bin.find("zj"), zarrjournal_bin.find("compact")

# It runs each line of its input, and answers with the error or with nothing.
SESSION = """
import sys, zarr, zarrjournal
path = sys.argv[1]
for line in sys.stdin:
    try:
        exec(line)
        print(flush=True)
    except zarrjournal.JournalError as error:
        print(error.reason, error, flush=True)
"""
CREATE = "zarr.open_group(store).require_array('u', shape=(4,), chunks=(4,), dtype='i1')"


class Script:
    def __init__(self, host, path, wrapper=()):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = host.start(*wrapper, sys.executable, "-c", SESSION, path, **pipes)

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def answer(self):
        assert select.select([self.process.stdout], [], [], 120)[0], "the script hangs"
        return self.process.stdout.readline()

    def do(self, *lines):
        for line in lines:
            self.send(line)
            assert self.answer() == "\n"

    def end(self):
        answers, _ = self.process.communicate(timeout=120)
        assert self.process.returncode == 0
        return answers


@pytest.fixture
def hosts(monkeypatch):
    """Two hosts with no network between them. With so long a lease, a test that waits for one fails."""
    monkeypatch.setenv("ZJ_LEASE", "1h")
    monkeypatch.setenv("ZJ_LINGER", "10m")
    hosts = [Host(1), Host(2)]
    yield hosts
    for host in hosts:
        host.close()


@pytest.fixture
def temporary():
    """A folder with a short name, as a socket needs."""
    folder = tempfile.mkdtemp()
    yield folder
    shutil.rmtree(folder)


def owners(path):
    return sum(name.isdigit() for name in os.listdir(f"{path}.journal/owner"))


def open_ports(host):
    """Return the addresses that a host listens on beyond loopback."""
    tables = host.run("sh", "-c", "cat /proc/net/tcp*").splitlines()
    listening = [row[1] for row in map(str.split, tables) if row[3] == "0A"]
    return [address for address in listening if not address.startswith("0100007F:")]


def cells(path):
    return zarr.open_array(path, path="u", mode="r")[...].tolist()


def test_tasks_that_start_at_once_on_two_hosts_write_all_cells(hosts, path):
    connect(*hosts)
    tasks = [Script(hosts[number % 2], path) for number in range(4)]
    for number, task in enumerate(tasks):
        task.send(f"with zarrjournal.open(path) as store: {CREATE}[{number}] = {number + 1}")
    for task in tasks:
        assert task.answer() == "\n"
        task.end()
    assert cells(path) == [1, 2, 3, 4]


def test_appends_apply_once_while_owners_come_and_go_on_two_hosts(hosts, path):
    connect(*hosts)
    tasks = [Script(hosts[number % 2], path) for number in range(4)]
    tasks[0].do(
        "with zarrjournal.open(path) as store: zarr.create_array(store, name='u', shape=0, chunks=8, dtype='i2')"
    )
    for number, task in enumerate(tasks):
        for value in range(number * 10, number * 10 + 10):
            opened = f"zarrjournal.open(path, compact={value % 3 > 0})"
            task.send(f"with {opened} as store: store.array('u').append([{value}])")
    for task in tasks:
        assert task.end() == "\n" * 10
    hosts[0].run(COMPACT, path)
    assert sorted(cells(path)) == [*range(40)]
    assert owners(path) > 1


def test_a_port_opens_only_on_request_and_its_owner_hands_over_when_its_starter_ends(hosts, path):
    connect(*hosts)
    first, second = (Script(host, path) for host in hosts)
    first.do("store = zarrjournal.open(path)", f"{CREATE}[0] = 1")
    assert open_ports(hosts[0]) == []
    second.do("store = zarrjournal.open(path)", "store.array('u')[1] = 2")
    assert (len(open_ports(hosts[0])), owners(path)) == (1, 1)
    found = json.loads(hosts[1].run(ZJ, "connect", path))
    assert found["target"].startswith(hosts[0].address)
    assert "BEGIN CERTIFICATE" in found["certificate"]

    pid = json.loads((path.parent / "data.zarr.journal/owner/1/record").read_text())["pid"]
    first.end()
    assert not psutil.pid_exists(pid), "a scheduler has nothing left to kill"
    second.do("store.array('u')[2] = 3")
    second.end()
    assert (cells(path), owners(path), open_ports(hosts[1])) == ([1, 2, 3, 0], 2, [])


@pytest.mark.parametrize("options", ["", "listen='0.0.0.0:0'", "compact=False", "compact=False, listen=False"])
def test_what_follows_a_login_node_works_at_once_and_through_a_firewall(hosts, path, monkeypatch, options):
    monkeypatch.setenv("ZJ_COMPACT_AFTER", "1h")
    login, node = hosts
    template = Script(login, path)
    template.do(f"with zarrjournal.open(path, {options}) as store: {CREATE}[0] = 1")
    assert json.loads(node.run(ZJ, "status", path, "--json"))["complete"]
    task = Script(node, path)
    task.do("with zarrjournal.open(path) as store: store.array('u')[1] = 2")
    node.run(COMPACT, path)
    assert cells(path) == [1, 2, 0, 0]


@pytest.mark.parametrize(
    ("options", "reason"), [("", "owner_unreachable"), ("listen=False", "owner_keeps_to_its_host")]
)
def test_a_host_that_is_shut_out_is_told_to_spool(hosts, path, options, reason):
    if options:
        connect(*hosts)
    first, second = (Script(host, path) for host in hosts)
    first.do(f"store = zarrjournal.open(path, {options})", f"{CREATE}[0] = 1", "store.compact()")
    second.send("zarrjournal.open(path, timeout=4)")
    complaint = second.answer()
    assert complaint.startswith(reason)
    assert "spool=True" in complaint
    assert (len(open_ports(hosts[0])), owners(path)) == (0 if options else 1, 1)
    first.end()


def test_a_firewall_is_reported_long_before_the_timeout(hosts, path, monkeypatch):
    monkeypatch.setenv("ZJ_LEASE", "20s")  # Only a heartbeat that moves tells a firewall from a dead owner.
    first, second = (Script(host, path) for host in hosts)
    first.do("store = zarrjournal.open(path)")
    second.send("zarrjournal.open(path, timeout=3600)")
    assert "spool=True" in second.answer()
    first.end()
    assert owners(path) == 1


@pytest.mark.parametrize("spool", [False, True], ids=["socket", "spool"])
@pytest.mark.parametrize("pids", [[], ["--pid", "--fork", "--mount-proc", "--kill-child"]], ids=["tmp", "pids"])
def test_jobs_with_private_folders_and_pids_share_one_owner(hosts, path, temporary, monkeypatch, pids, spool):
    monkeypatch.setenv("TMPDIR", temporary)
    wrapper = "unshare", "--mount", *pids, "sh", "-c", 'mount -t tmpfs private "$TMPDIR" && exec "$@"', "job"
    first, second = (Script(hosts[0], path, wrapper) for _ in range(2))
    first.do("store = zarrjournal.open(path)", f"{CREATE}[0] = 1")
    second.do(f"store = zarrjournal.open(path, spool={spool})", "store.array('u')[1] = 2")
    first.do("store.array('u')[2] = 3")
    second.do("store.array('u')[3] = 4")
    second.end()
    first.end()
    assert (cells(path), owners(path)) == ([1, 2, 3, 4], 1)


def test_a_command_on_another_host_reaches_a_standing_journald(hosts, path, tmp_path):
    connect(*hosts)
    np.save(tmp_path / "block.npy", np.array([5, 6], "i1"))
    hosts[0].run(ZJ, "create", path, "u", "--shape=4", "--chunks=4", "--dtype=int8")
    hosts[0].start(zarrjournal_bin.find("journald"), path)
    hosts[0].run(ZJ, "connect", path, "--wait=60s")
    hosts[1].run(ZJ, "write", path, "u", tmp_path / "block.npy")
    hosts[1].run(COMPACT, path)
    assert (cells(path), owners(path)) == ([5, 6, 0, 0], 2)
