"""Messages whose data, field 15, is copied once: into a request, or out of a response."""

import io
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api

FRAME_BYTES = 4 << 20

_DATA_TAG = 15 << 3 | 2
_FIXED_WIDTHS = {1: 8, 5: 4}
# What an op is taken to add to a frame, beside its data and points.
_OP_BYTES = 128
_SMALL_BYTES = 64 << 10


class Part(NamedTuple):
    """An op and its data, which may be any view of cells in their wire type."""

    op: ops.Op
    data: bytes | NDArray[Any] = b""
    points_size: int = 0

    @property
    def size(self) -> int:
        return self.op.data_size + self.points_size + _OP_BYTES


def group(parts: Iterable[Part]) -> list[list[Part]]:
    """Deal parts into frames, in order."""
    frames: list[list[Part]] = [[]]
    size = 0
    for part in parts:
        if size and size + part.size > FRAME_BYTES:
            frames.append([])
            size = 0
        frames[-1].append(part)
        size += part.size
    return frames


def serialize(frames: list[list[Part]], **fields: Any) -> Iterator[bytes]:
    """Yield the WriteRequests of one write, copying each one's data only when it is asked for."""
    for number, parts in enumerate(frames, 1):
        request = api.WriteRequest(ops=[part.op for part in parts], more=number < len(frames), **fields)
        size = sum([part.op.data_size for part in parts])
        head = request.SerializeToString() + _data_prefix(size)
        data = [part.data for part in parts]
        if size <= _SMALL_BYTES * len(parts):
            yield b"".join([head, *[d if isinstance(d, bytes) else np.ascontiguousarray(d) for d in data]])
        else:
            yield _gather(head, data, size)


def resent(frame: bytes, mark: bytes) -> bytes:
    """Mark a serialized frame as sent before. Joined messages merge."""
    return api.WriteRequest(resent_since=mark).SerializeToString() + frame


def split(message: bytes) -> tuple[bytes, memoryview]:
    """Return a response without its data, and a view of the data."""
    at = 0
    while at < len(message):
        start = at
        tag, at = _read_varint(message, at)
        if tag & 7 in _FIXED_WIDTHS:
            at += _FIXED_WIDTHS[tag & 7]
            continue
        value, at = _read_varint(message, at)
        if tag == _DATA_TAG:
            return message[:start] + message[at + value :], memoryview(message)[at : at + value]
        if tag & 7 == 2:
            at += value
    return message, memoryview(b"")


def _gather(head: bytes, data: list[bytes | NDArray[Any]], size: int) -> bytes:
    # grpcio takes only bytes. BytesIO lends its bytes out for writing, then hands them over without a copy.
    frame = io.BytesIO(bytes(len(head) + size))
    with frame.getbuffer() as view:
        at = 0
        for item in (head, *data):
            if isinstance(item, bytes):
                view[at : at + len(item)] = item
                at += len(item)
            else:
                np.ndarray(item.shape, item.dtype, view, at)[...] = item
                at += item.nbytes
    return frame.getvalue()


def _data_prefix(size: int) -> bytes:
    prefix = [_DATA_TAG]
    while size > 0x7F:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes((*prefix, size))


def _read_varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while message[at] > 0x7F:
        value |= (message[at] & 0x7F) << shift
        shift += 7
        at += 1
    return value | message[at] << shift, at + 1
