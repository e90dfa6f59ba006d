import os
import signal
import subprocess
import time

import dask
import pytest
import zarr
from distributed import Client

import zarrjournal
import zarrjournal_bin

# A journald that a test starts should not outlive it for long.
os.environ.setdefault("ZJ_LINGER", "1s")

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would then hang.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _state_folder(tmp_path_factory):
    """Keep the messages of journalds that tests kill out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.zarr"


@pytest.fixture
def store(path):
    with zarrjournal.open(path) as store:
        yield store


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def zarr_format(request):
    return request.param


@pytest.fixture
def plain(store, path):
    """Compact, then open a node of the plain store with plain zarr-python."""

    def open_node(name=""):
        store.compact()
        return zarr.open(path, path=name, mode="r")

    return open_node


@pytest.fixture(scope="session")
def shared_cluster():
    with Client(n_workers=2, threads_per_worker=2, dashboard_address=None, set_as_default=False) as client:
        yield client


@pytest.fixture
def cluster(shared_cluster):
    with shared_cluster.as_current(), dask.config.set(scheduler=shared_cluster):
        yield shared_cluster


class Journald:
    """A standing journald that a test can kill and start again."""

    def __init__(self, path):
        self.path = path
        self.start()

    def start(self):
        self.process = subprocess.Popen([zarrjournal_bin.find("journald"), self.path], stderr=subprocess.DEVNULL)
        zarrjournal.open(self.path, start=False, compact=False, timeout=60).close()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)  # the signal takes a moment to reach every thread

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def restart(self):
        self.kill()
        self.start()


@pytest.fixture
def journald(path):
    daemon = Journald(path)
    yield daemon
    daemon.kill()


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait
