"""An S3 server on loopback, and a relay that counts the requests to it."""

import json
import os
import re
import selectors
import socket
import socketserver
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import tensorstore
import zarr
from obstore.store import S3Store

from harness.processes import CHECKOUT
from harness.workloads import ARRAY

BUCKET = "test"
# No client pipelines, so a request begins where a read does.
_REQUEST = re.compile(rb"(GET|PUT|HEAD|POST|DELETE) /\S* HTTP/1\.1\r\n")


@contextmanager
def server() -> Iterator[None]:
    """Run SeaweedFS, and lead this process and its children to it."""
    line = ["go", "run", "./tests/testservers/cmd/testserver", "s3"]
    with subprocess.Popen(line, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        os.environ.update(json.loads(process.stdout.readline())["env"])
        yield


def use(endpoint: str) -> None:
    os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_ENDPOINT_URL_S3=endpoint)


@contextmanager
def counted(delay: float = 0) -> Iterator[list[str]]:
    """Put a relay before the server, and yield the methods of the requests that have passed it.

    It holds each request back for `delay` seconds, as the way to a real bucket would.
    """
    endpoint, methods = os.environ["AWS_ENDPOINT_URL"], list[str]()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            upstream = socket.create_connection(("127.0.0.1", urlsplit(endpoint).port or 80))
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with upstream, selectors.DefaultSelector() as ready, suppress(ConnectionError):
                ready.register(self.request, selectors.EVENT_READ, (self.request, upstream))
                ready.register(upstream, selectors.EVENT_READ, (upstream, self.request))
                while True:
                    source, target = ready.select()[0][0].data
                    if not (data := source.recv(1 << 20)):
                        return
                    if request := _REQUEST.match(data):
                        methods.append(request[1].decode())
                        time.sleep(delay)
                    target.sendall(data)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 512

    with Server(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        use(f"http://127.0.0.1:{relay.server_address[1]}")
        try:
            yield methods
        finally:
            use(endpoint)
            relay.shutdown()


def tally(methods: list[str]) -> str:
    return f"{len(methods):,} ({', '.join(f'{count:,} {name}' for name, count in Counter(methods).most_common())})"


def plain_store(name: str) -> zarr.storage.ObjectStore[S3Store]:
    return zarr.storage.ObjectStore(S3Store(BUCKET, prefix=name, client_options={"allow_http": True}))


def open_tensorstore(name: str) -> Any:
    """Without conditional writes, which it assumes only of Amazon's endpoints, it would lose cells."""
    keys = {"driver": "s3", "bucket": BUCKET, "path": f"{name}/{ARRAY}/", "use_conditional_write": True}
    access = {"endpoint": os.environ["AWS_ENDPOINT_URL"], "aws_region": os.environ["AWS_REGION"]}
    kvstore = keys | access | {"aws_credentials": {"type": "environment"}}
    return tensorstore.open({"driver": "zarr3", "kvstore": kvstore}).result()
