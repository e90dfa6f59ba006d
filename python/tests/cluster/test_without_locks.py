"""As on a cluster file system: the kernel refuses every lock call and hard link to these processes."""

import platform
import subprocess
import sys

import pytest
import zarr

import zarrjournal
import zarrjournal_bin

# flock, fcntl, and the calls that make hard links
SYSCALLS = {"x86_64": (73, 72, [86, 265]), "aarch64": (32, 25, [37])}

RESTRICT = """
import ctypes, errno, fcntl, os, struct, sys

flock_call, fcntl_call, link_calls = {syscalls}
LOAD, IF_EQUAL, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
def refuse(value, code): return [(IF_EQUAL, 0, 1, value), (RETURN, 0, 0, FAIL | code)]
program = [(LOAD, 0, 0, 0), *refuse(flock_call, errno.ENOLCK)]
for call in link_calls:
    program += refuse(call, errno.EPERM)
program += [(IF_EQUAL, 1, 0, fcntl_call), (RETURN, 0, 0, ALLOW), (LOAD, 0, 0, 24)]
for command in (fcntl.F_SETLK, fcntl.F_SETLKW, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW):
    program += refuse(command, errno.ENOLCK)
program.append((RETURN, 0, 0, ALLOW))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
prctl, NO_NEW_PRIVILEGES, SECCOMP, FILTER = ctypes.CDLL(None).prctl, 38, 22, 2
assert prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0
assert prctl(SECCOMP, FILTER, struct.pack("HP", len(program), ctypes.addressof(code))) == 0

for lock in (fcntl.flock, fcntl.lockf):
    try:
        lock(open(os.devnull, "w"), fcntl.LOCK_EX)
        sys.exit("a lock call went through")
    except OSError as error:
        assert error.errno == errno.ENOLCK
os.execv(sys.argv[1], sys.argv[1:])
"""

WRITE_CELL = """
import sys, zarr, zarrjournal

with zarrjournal.open(sys.argv[1], compact=False) as store:
    layout = dict(shape=(8,), chunks=(8,), dtype="int32", fill_value=0, zarr_format=int(sys.argv[2]))
    zarr.open_array(store, path="u", mode="a", **layout)[int(sys.argv[3])] = int(sys.argv[4])
"""


@pytest.mark.skipif(sys.platform != "linux" or platform.machine() not in SYSCALLS, reason="needs seccomp")
@pytest.mark.parametrize(("zarr_format", "chunk"), [(2, "u/0"), (3, "u/c/0")])
def test_racing_creators_writers_and_compactors_need_no_lock_or_link(tmp_path, zarr_format, chunk):
    path = tmp_path / "data.zarr"
    restrict = [sys.executable, "-c", RESTRICT.format(syscalls=SYSCALLS[platform.machine()])]

    def all_at_once(commands):
        processes = [subprocess.Popen([*restrict, *map(str, command)]) for command in commands]
        assert [process.wait() for process in processes] == [0] * len(processes)

    two_compactors = [[zarrjournal_bin.find("compact"), path]] * 2
    all_at_once([sys.executable, "-c", WRITE_CELL, path, zarr_format, cell, cell + 1] for cell in range(8))
    all_at_once(two_compactors)
    with zarrjournal.open(path, version="latest") as first:
        all_at_once([[sys.executable, "-c", WRITE_CELL, path, zarr_format, 0, 99]])
        all_at_once(two_compactors)
        assert zarr.open_array(first, path="u", mode="r")[...].tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    assert zarr.open_array(path, path="u")[...].tolist() == [99, 2, 3, 4, 5, 6, 7, 8]
    assert (path / chunk).stat().st_nlink == 1
