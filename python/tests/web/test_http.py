"""Versions over HTTP, as other programs read them, and what operators see."""

import http.client
import itertools
import json
import os
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path
from threading import Event
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
import tensorstore
import zarr
from http_support import fetch, journald, served, zj

import zarrjournal
import zarrjournal_bin

HERE = Path(__file__).parent
CELLS = np.random.default_rng(0).integers(0, 256, 1 << 20, dtype="u1")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.zarr"


def fill(store):
    """Commit a chunk of raw bytes, a small one and an absent one, and return the version."""
    zarr.create_array(store, name="big", shape=(2 << 20,), chunks=(1 << 20,), dtype="u1", compressors=None)
    zarr.create_array(store, name="g/small", data=np.arange(8, dtype="u1"), compressors=None)
    store.array("big")[: 1 << 20] = CELLS
    return store.compact()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with served(tmp_path_factory.mktemp("http") / "data.zarr", "--http-host=proxy.example") as (store, url):
        yield store, url, f"{url}/v/{fill(store)}"


def root(url):
    return url.rpartition("/")[0]


def read_with_zarr_python(url):
    array = zarr.open_array(url, path="u", mode="r")
    return np.concatenate([array[:5], array[5:]])  # parts of shards are read by ranges


def read_with_tensorstore(url):
    array = tensorstore.open({"driver": "zarr3", "kvstore": f"{url}/u/"}).result()
    return np.concatenate([array[:5].read().result(), array[5:].read().result()])


def read_with_zarrita(url):
    modules = {"NODE_PATH": str(HERE.parents[2] / ".tools/zarrita/node_modules")}
    line = ["node", HERE / "read_with_zarrita.cjs", url, "u"]
    done = subprocess.run(line, env=os.environ | modules, stdout=subprocess.PIPE, check=True)
    return np.frombuffer(done.stdout, "<i4").reshape(-1, 90)


@pytest.mark.parametrize(
    "read", [read_with_zarr_python, read_with_tensorstore, pytest.param(read_with_zarrita, marks=pytest.mark.servers)]
)
def test_an_old_sharded_version_reads_exactly_while_writes_and_compactions_go_on(path, read):
    expected = np.full((100, 90), -7, "i4")
    expected[3:70, 5:61] = np.random.default_rng(1).integers(0, 1 << 30, (67, 56))
    with served(path) as (store, url), ThreadPoolExecutor(1) as pool:
        zarr.create_array(store, name="u", shape=(100, 90), chunks=(8, 8), shards=(32, 32), dtype="i4", fill_value=-7)
        u = store.array("u")
        u[3:70, 5:61] = expected[3:70, 5:61]
        old = store.compact()
        store.tag("old")
        done = Event()

        def churn():
            for value in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                u[value % 7 :, value % 5 :] = value
                store.compact()
                store.gc(timedelta(0))

        churning = pool.submit(churn)
        try:
            while store.version < old + 3 and not churning.done():
                time.sleep(0.01)
            for name in (old, "old"):
                np.testing.assert_array_equal(read(f"{url}/v/{name}"), expected)
        finally:
            done.set()
        churning.result()
        np.testing.assert_array_equal(read(f"{url}/v/latest"), u[...])


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_group_without_consolidated_metadata_shows_its_members(path, zarr_format):
    with served(path) as (store, url):
        group = zarr.create_group(store, zarr_format=zarr_format)
        group.create_array("a", data=np.arange(3))
        group.create_group("g").create_array("b", data=np.arange(4))
        members = dict(zarr.open_group(f"{url}/v/{store.compact()}", mode="r").members(max_depth=None))
        assert sorted(members) == ["a", "g", "g/b"]
        assert members["g/b"][:].tolist() == [0, 1, 2, 3]


def test_status_gives_the_url_whose_secret_is_not_the_token(shared):
    store, url, _ = shared
    assert json.loads(zj("status", store.location, "--json"))["url"] == url
    assert urlsplit(url).hostname == "127.0.0.1"
    token = json.loads(zj("connect", store.location))["token"]
    assert token.lower() not in url
    assert fetch(f"{root(url)}/{token}/").status == 401


@pytest.mark.parametrize(
    ("asked", "part"),
    [
        ("0-0", slice(1)),
        ("65530-700000", slice(65530, 700001)),
        ("-100", slice(-100, None)),
        ("1048570-2000000", slice(-6, None)),
        ("5-", slice(5, None)),
    ],
)
def test_ranges(shared, asked, part):
    response = fetch(f"{shared[2]}/big/c/0", Range=f"bytes={asked}")
    start, end, _ = part.indices(len(CELLS))
    assert (response.status, response.headers["Content-Range"]) == (206, f"bytes {start}-{end - 1}/{len(CELLS)}")
    assert response.body == CELLS[part].tobytes()


def test_answers_of_any_size_share_a_connection(shared):
    parts = urlsplit(shared[2])
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        for size in [*range(1, 9000, 97), 70_000, 262_144, 262_145]:
            connection.request("GET", f"{parts.path}/big/c/0", headers={"Range": f"bytes=0-{size - 1}"})
            assert connection.getresponse().read() == CELLS[:size].tobytes()


def test_head_etags_and_caching(shared):
    _, url, version = shared
    chunk = f"{version}/big/c/0"
    head = fetch(chunk, "HEAD")
    assert (head.status, head.body, head.headers["Content-Length"]) == (200, b"", str(len(CELLS)))
    assert "immutable" in head.headers["Cache-Control"]
    assert fetch(chunk, If_None_Match=head.headers["ETag"]).status == 304
    assert fetch(chunk, If_Match='"other"').status == 412
    assert fetch(chunk, Range="bytes=2000000-").status == 416
    assert fetch(chunk, Range="bytes=0-1,5-6").body == CELLS.tobytes()
    latest = fetch(f"{url}/v/latest/big/c/0", "HEAD").headers
    assert (latest["Cache-Control"], latest["ETag"]) == ("no-cache", head.headers["ETag"])
    assert latest["Zarrjournal-Version"] == version.rpartition("/")[2]


def test_other_origins_may_read_versions_and_nothing_else(shared):
    _, url, version = shared
    preflight = fetch(f"{version}/big/c/0", "OPTIONS", Access_Control_Request_Headers="range")
    assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (204, "*")
    for key in ("big/c/0", "big/c/1"):
        assert fetch(f"{version}/{key}").headers["Access-Control-Allow-Origin"] == "*"
    for other in (f"{url}/", f"{url}/api/status", f"{root(url)}/metrics"):
        headers = fetch(other).headers
        assert (headers["Access-Control-Allow-Origin"], headers["Referrer-Policy"]) == (None, "no-referrer")


def test_only_an_absent_key_is_not_found(shared):
    _, url, version = shared
    for address, status in {
        f"{version}/big/c/1": 404,
        f"{version}/.zgroup": 404,
        f"{version}/nothing/": 404,
        f"{url}/v/999/big/c/0": 410,
        f"{url}/v/no-such-tag/big/c/0": 410,
        f"{version}/../../format": 400,
        f"{version}/big/%2e%2e/zarr.json": 400,
        f"{version}/big/%00": 400,
        f"{url}x/v/1/big/c/0": 401,
        f"{root(url)}/": 401,
    }.items():
        response = fetch(address)
        assert response.status == status, address
        assert status == 404 or response.headers["Cache-Control"] == "no-store"
    assert fetch(f"{version}/big/c/1", "PUT").status == 405
    assert fetch(f"{url}/debug/pprof/").status == 404


def test_a_foreign_host_name_is_refused(shared):
    for host, status in {"other.example:80": 421, "localhost:9": 200, "[::1]:9": 200, "Proxy.example": 200}.items():
        assert fetch(f"{shared[2]}/zarr.json", Host=host).status == status
    assert fetch(f"{root(shared[1])}/metrics", Host="other.example").status == 421


def test_keys_and_their_values_are_never_markup(path):
    name = "javascript:<img src=x> ?#%é"
    with served(path) as (store, url):
        zarr.create_array(store, name=name, data=np.frombuffer(b"<html>", "u1"), compressors=None)
        version = f"{url}/v/{store.compact()}"
        assert not re.search(rb'<img|href="javascript:', fetch(f"{version}/").body)
        chunk = fetch(f"{version}/{quote(name)}/c/0")
        assert (chunk.body, chunk.headers["Content-Type"]) == (b"<html>", "application/octet-stream")


def test_damage_is_neither_a_whole_answer_nor_an_absent_key(path):
    with served(path) as (store, url):
        version = f"{url}/v/{fill(store)}"
        by_size = {file.stat().st_size: file for file in Path(f"{path}.journal/chunks").glob("*/*")}
        small, big = by_size[8], by_size[len(CELLS)]
        with big.open("r+b") as file:
            file.seek(-1, os.SEEK_END)
            file.write(bytes([CELLS[-1] ^ 1]))
        with pytest.raises(http.client.IncompleteRead):
            fetch(f"{version}/big/c/0")
        assert fetch(f"{version}/big/c/0", Range="bytes=0-99").body == CELLS[:100].tobytes()
        damaged = fetch(f"{version}/big/c/0", Range="bytes=-10")
        assert (damaged.status, damaged.headers["Cache-Control"], damaged.headers["ETag"]) == (500, "no-store", None)
        assert b"checksum" in damaged.body

        small.unlink()
        (path / "g/small/c/0").unlink()
        assert fetch(f"{version}/g/small/c/0").status == 500
        for name in ("big", "g/small"):
            with pytest.raises(Exception, match=r"payload|500"):
                zarr.open_array(version, path=name, mode="r")[:]
        assert b'zarrjournal_http_reads_total{code="500"} 5' in fetch(f"{root(url)}/metrics").body


def test_a_collected_version_is_gone_and_not_empty(path):
    with served(path) as (store, url):
        version = f"{url}/v/{fill(store)}"
        opened = [
            zarr.open_array(version, path="big", mode="r"),
            tensorstore.open({"driver": "zarr3", "kvstore": f"{version}/big/"}).result(),
        ]
        store.array("big")[0] = 1
        store.compact()
        store.gc(timedelta(0))
        assert fetch(f"{version}/big/c/0").status == 410
        for array in opened:
            with pytest.raises(Exception, match=r"410|Gone|collected"):
                np.asarray(array[:4])


def test_a_read_only_journald_writes_nothing_and_follows_new_versions(path):
    def files():
        return {file: file.stat().st_mtime_ns for file in path.parent.rglob("*")}

    with served(path) as (store, _):
        fill(store)
    before = files()
    with journald(path, "--read-only") as url:
        assert fetch(f"{url}/v/latest/big/c/0").body == CELLS.tobytes()
        assert json.loads(fetch(f"{url}/api/status").body)["readOnly"]
        assert fetch(f"{root(url)}/readyz").status == 200
        assert files() == before
        with served(path) as (store, _):
            store.array("g/small")[:] = 1
        assert fetch(f"{url}/v/latest/g/small/c/0").body == b"\1" * 8


def test_a_secret_file_keeps_the_url_for_as_long_as_the_journal_lasts(path, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("0123456789abcdef\n")

    def secret_of(*flags):
        with journald(path, *flags) as url:
            return urlsplit(url).path

    first = secret_of("--http-secret-file", secret)
    assert secret_of("--http-secret-file", secret) == first != secret_of()
    zj("detach", path)
    assert secret_of("--http-secret-file", secret) != first


@pytest.mark.parametrize("flag", ["--http=nonsense", "--http-secret-file=/dev/null", "--log-format=xml"])
def test_a_bad_flag_is_named_and_creates_no_store(path, flag):
    done = subprocess.run([zarrjournal_bin.find("journald"), path, flag], capture_output=True, text=True, check=False)
    assert (done.returncode, flag.partition("=")[0] in done.stderr) == (2, True)
    assert list(path.parent.iterdir()) == []


def test_metrics_count_writes_backlog_compactions_and_errors(path, monkeypatch):
    def scrape():
        lines = re.findall(r"^zarrjournal_(\S+) (\S+)$", fetch(f"{root(url)}/metrics").body.decode(), re.MULTILINE)
        return {name: float(value) for name, value in lines}

    monkeypatch.setenv("ZJ_PPROF", "true")
    with served(path) as (store, url):
        fill(store)
        before, small = scrape(), store.array("g/small")
        for index in range(3):
            small[index] = 9
        after = scrape()
        for name in ("writes_total", "acknowledgement_seconds_count", "fsync_seconds_count", "waiting_writes"):
            assert after[name] - before[name] == 3, name
        assert after["written_bytes_total"] > len(CELLS)

        del zarr.open_group(store)["g"]
        with pytest.raises(zarrjournal.JournalError):
            small[0] = 1
        version = store.compact()
        after = scrape()
        assert after['write_errors_total{kind="stale"}'] == 1
        assert (after["compaction_seconds_count"], after["waiting_writes"], after["version"]) == (2, 0, version)
        assert b"goroutine" in fetch(f"{url}/debug/pprof/goroutine?debug=1").body
        assert fetch(f"{root(url)}/debug/pprof/").status == 401


def test_a_standby_is_healthy_and_becomes_ready_when_it_takes_over(path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def await_ok(probe):
        for _ in range(3000):
            with suppress(ConnectionError):
                if fetch(f"http://{address}/{probe}").status == 200:
                    return
            time.sleep(0.02)
        pytest.fail(f"{probe} never passed")

    line = [zarrjournal_bin.find("journald"), path, "--standby", "--linger=0", f"--http={address}"]
    standby = None
    try:
        with journald(path):
            standby = subprocess.Popen([*line, "--log-level=info", "--log-format=json"], stderr=subprocess.PIPE)
            await_ok("healthz")
            assert fetch(f"http://{address}/readyz").status == 503
        await_ok("readyz")
        secret = urlsplit(json.loads(zj("status", path, "--json"))["url"]).path
    finally:
        if standby:
            standby.terminate()
    log = standby.communicate()[1].decode()
    assert json.loads(log.splitlines()[0])["msg"] == "serving"
    assert secret not in log
