"""Messages with their data, field 15, kept apart, so that protobuf never copies it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api

FRAME_BYTES = 4 << 20
# On its own host, journald encodes a chunk of these sizes where it arrives, if the chunk has a frame to itself.
LONE_CHUNK_BYTES = range(1 << 20, (256 << 20) + 1)

_DATA_TAG = 15 << 3 | 2
_FIXED_WIDTHS = {1: 8, 5: 4}
# What an op is taken to add to a frame, beside its data and points.
_OP_BYTES = 128

type Data = bytes | NDArray[Any]
# A serialized response without its data, and the data.
type Reply = tuple[bytes, memoryview]


class Part(NamedTuple):
    """An op and its data, which may be any view of cells in their wire type."""

    op: ops.Op
    data: Data = b""
    points_size: int = 0  # or that of its mask
    cut: "Callable[[], Iterator[Part]] | None" = None  # makes parts that each fit a frame, of a chunk that does not

    @property
    def size(self) -> int:
        return self.op.data_size + self.points_size + _OP_BYTES


# A function makes a write's parts while the earlier ones are being sent, and makes them again for a resend.
type Parts = Sequence[Part] | Callable[[], Iterator[Part]]


class Message(NamedTuple):
    """A serialized request without its data, and the data, which may be views of the caller's memory."""

    head: bytes
    data: Sequence[Data] = ()
    size: int = 0

    def buffers(self) -> list[Any]:
        return [part if isinstance(part, bytes) else np.ascontiguousarray(part) for part in self.data]

    def copy(self) -> "Message":
        """Return one that has its own memory."""
        if len(self.data) == 1 and not isinstance(self.data[0], bytes):
            return Message(self.head, [self.data[0].copy()], self.size)
        return Message(self.head, [b"".join(self.buffers())], self.size)

    def resent(self, mark: bytes) -> "Message":
        """Mark a write's frame as sent before. Joined messages merge."""
        return self._replace(head=api.WriteRequest(resent_since=mark).SerializeToString() + self.head)

    def joined(self) -> bytes:
        return b"".join([self.head, _data_prefix(self.size), *self.buffers()]) if self.size else self.head


def group(parts: Iterable[Part], *, lone_chunks: bool = False) -> Iterator[tuple[list[Part], bool]]:
    """Deal parts into frames, in order, and say of each whether more follow."""
    frame: list[Part] = []
    size, full = 0, LONE_CHUNK_BYTES.start if lone_chunks else FRAME_BYTES
    for whole in parts:
        for part in (whole,) if lone_chunks or whole.cut is None else whole.cut():
            if size and (size >= full or size + part.size > FRAME_BYTES):
                yield frame, True
                frame, size = [], 0
            frame.append(part)
            size += part.size
    yield frame, False


def serialize(parts: list[Part], more: bool, fields: dict[str, Any]) -> Message:
    """Return the WriteRequest of one frame."""
    request = api.WriteRequest(ops=[part.op for part in parts], more=more, **fields)
    size = sum([part.op.data_size for part in parts])
    return Message(request.SerializeToString(), [part.data for part in parts], size)


def split(message: bytes) -> Reply:
    """Take a whole response apart, without copying its data."""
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
