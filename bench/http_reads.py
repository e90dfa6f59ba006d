#!/usr/bin/env python3
"""Read whole arrays over HTTP: a version from journald, and the plain view from nginx, in turns.

The ratio is journald's speed as a multiple of nginx's (more is better; the target is 0.8), the median
over pairs of reads. CPU is the server's own, in seconds per GiB of cells. Run `make build` and
`scripts/install-web-tools --bench` first. The store is made in $TMPDIR, and read from the page cache.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import tensorstore
import zarr

import zarrjournal
import zarrjournal_bin

LAYOUTS: dict[str, dict[str, Any]] = {
    "1MiB": {"chunks": (64, 64, 64)},
    "32KiB": {"chunks": (8, 32, 32)},
    "sharded": {"chunks": (32, 32, 32), "shards": (64, 256, 256)},
}
READERS: dict[str, Callable[[str], Any]] = {
    "zarr-python": lambda url: zarr.open_array(url, mode="r")[...],
    "TensorStore": lambda url: tensorstore.open({"driver": "zarr3", "kvstore": f"{url}/"}).result().read().result(),
}
NGINX = """
daemon off; {user} worker_processes auto; pid nginx.pid;
events {{}}
http {{
    access_log off; log_not_found off; sendfile on; tcp_nopush on; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; root data.zarr; }}
}}
"""


class Server(NamedTuple):
    url: str
    process: psutil.Process

    def cpu(self) -> float:
        return float(sum(sum(p.cpu_times()[:2]) for p in (self.process, *self.process.children())))


@contextmanager
def running(line: list[str | Path], port: int) -> Iterator[psutil.Process]:
    with subprocess.Popen(line) as child:
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if child.poll() is not None:
                    raise SystemExit(f"{line[0]} ended with status {child.returncode}")
                time.sleep(0.02)
            yield psutil.Process(child.pid)
        finally:
            child.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def nginx(folder: Path) -> Iterator[Server]:
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX.format(port=port, user="user root;" if os.geteuid() == 0 else ""))
    with running(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port) as process:
        yield Server(f"http://127.0.0.1:{port}", process)


@contextmanager
def journald(path: Path, cells: np.ndarray) -> Iterator[Server]:
    port = free_port()
    with running([zarrjournal_bin.find("journald"), path, f"--http=127.0.0.1:{port}"], port) as process:
        with zarrjournal.open(path, start=False) as store:
            for name, layout in LAYOUTS.items():
                zarr.create_array(store, name=name, shape=cells.shape, dtype=cells.dtype, **layout)
                store.array(name)[...] = cells
            version = store.compact()
        status = json.loads(subprocess.check_output([zarrjournal_bin.find("zj"), "status", "--json", path]))
        yield Server(f"{status['url']}/v/{version}", process)


def compare(servers: list[Server], reader: str, layout: str, cells: np.ndarray, rounds: int) -> str:
    seconds: list[list[float]] = [[], []]
    for server in servers:
        np.testing.assert_array_equal(READERS[reader](f"{server.url}/{layout}"), cells)
    before = [server.cpu() for server in servers]
    for turn in range(rounds):
        for side in (turn % 2, 1 - turn % 2):
            began = time.perf_counter()
            READERS[reader](f"{servers[side].url}/{layout}")
            seconds[side].append(time.perf_counter() - began)
    ratio = statistics.median(theirs / ours for ours, theirs in zip(*seconds, strict=True))
    speeds = [f"{cells.nbytes / 2**20 / statistics.median(taken):.0f}" for taken in seconds]
    cpu = [f"{(s.cpu() - b) / (rounds * cells.nbytes / 2**30):.2f}" for s, b in zip(servers, before, strict=True)]
    return " | ".join(["", reader, layout, *speeds, f"{ratio:.2f}", *cpu, ""]).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mib", type=int, default=256, help="the size of each array")
    parser.add_argument("--rounds", type=int, default=7, help="the pairs of reads")
    options = parser.parse_args()
    cells = np.random.default_rng(0).normal(10, 0.05, (options.mib, 512, 512)).astype("f4")
    cells += np.sin(np.arange(512, dtype="f4") / 17)
    cells = np.round(cells * 256) / 256
    with (
        tempfile.TemporaryDirectory() as folder,
        journald(Path(folder, "data.zarr"), cells) as ours,
        nginx(Path(folder)) as theirs,
    ):
        print("| Reader | Chunks | journald, MiB/s | nginx, MiB/s | Ratio | journald, CPU | nginx, CPU |")
        print("|---" * 7 + "|")
        for reader in READERS:
            for layout in LAYOUTS:
                print(compare([ours, theirs], reader, layout, cells, options.rounds), flush=True)


if __name__ == "__main__":
    main()
