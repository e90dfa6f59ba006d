"""A real journald with its HTTP side, for the tests of versions over HTTP and of the page."""

import http.client
import json
import subprocess
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import zarrjournal
import zarrjournal_bin


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def fetch(url, method="GET", **headers):
    """Make one request, with the path as it is spelled, and follow no redirect."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    try:
        target = url.partition(parts.netloc)[2]
        connection.request(method, target, headers={name.replace("_", "-"): v for name, v in headers.items()})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()


def zj(*arguments):
    return subprocess.run([zarrjournal_bin.find("zj"), *arguments], capture_output=True, text=True, check=True).stdout


@contextmanager
def journald(path, *flags):
    """Yield the URL of a journald that compacts only when it is asked to."""
    line = [zarrjournal_bin.find("journald"), path, "--json", "--compact-after=0", "--linger=0", *flags]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


@contextmanager
def served(path, *flags):
    """Yield a live store and its URL."""
    with journald(path, *flags) as url, zarrjournal.open(path, start=False, compact=False) as store:
        yield store, url
