"""zarr-python's Store interface: keys and their bytes."""

import asyncio
import builtins
from collections.abc import AsyncIterator, Iterable

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.buffer import default_buffer_prototype

from zarrjournal._connection.client import Client
from zarrjournal._connection.frames import Part
from zarrjournal._connection.threads import off_loop
from zarrjournal.v1 import ops_pb2 as ops

_DOCUMENTS = frozenset({"zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"})


class KeyStore(Store):
    """journald refuses to set or delete a chunk by its key, so a write that misses the hook is loud."""

    supports_writes = True
    supports_deletes = True
    supports_listing = True

    def __init__(self, client: Client, *, read_only: bool = False) -> None:
        super().__init__(read_only=read_only)
        self._client = client

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KeyStore) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __str__(self) -> str:
        return self._client.address.location

    def _identity(self) -> tuple[str, int | None, int]:
        return self._client.address.location, self._client.version, self._client.job

    def get_sync(
        self, key: str, *, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        found = self._client.get(key, *_offset_and_length(byte_range))
        return None if found is None else (prototype or default_buffer_prototype()).buffer.from_bytes(found[0])

    def set_sync(self, key: str, value: Buffer) -> None:
        self._write(_put(key, value, if_absent=False))

    def delete_sync(self, key: str) -> None:
        self._write(Part(ops.Op(delete_key=ops.DeleteKey(key=key))))

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        run = self._client.briefly if _is_document(key) else off_loop
        return await run(lambda: self.get_sync(key, prototype=prototype, byte_range=byte_range))

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> builtins.list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, byte_range) for key, byte_range in key_ranges))

    async def exists(self, key: str) -> bool:
        return await self._client.briefly(self._client.get, key, 0, 0) is not None

    async def getsize(self, key: str) -> int:
        found = await off_loop(self._client.get, key, 0, 0)
        if found is None:
            raise FileNotFoundError(key)
        return found[1]

    async def set(self, key: str, value: Buffer) -> None:
        await off_loop(self.set_sync, key, value)

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        await off_loop(self._write, _put(key, value, if_absent=True))

    async def delete(self, key: str) -> None:
        await off_loop(self.delete_sync, key)

    async def delete_dir(self, prefix: str) -> None:
        await off_loop(self._write, delete_node(prefix.strip("/")))

    async def is_empty(self, prefix: str) -> bool:
        return not await self._children(prefix)

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in await off_loop(self._client.keys, prefix):
            yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in await self._children(prefix):
            yield name

    async def _children(self, path: str) -> builtins.list[str]:
        prefix = f"{path.rstrip('/')}/".lstrip("/")
        keys = await off_loop(lambda: self._client.keys(prefix, shallow=True))
        return [*dict.fromkeys(key.removeprefix(prefix).rstrip("/") for key in keys)]

    def _write(self, *parts: Part) -> ops.Outcome:
        self._check_writable()
        return self._client.write(parts)


def put_document(key: str, document: bytes, mode: ops.PutDocument.Mode, base: bytes = b"", generation: int = 0) -> Part:
    put = ops.PutDocument(key=key, document=document, mode=mode, base=base, generation=generation)
    return Part(ops.Op(put_document=put))


def delete_node(path: str) -> Part:
    return Part(ops.Op(delete_node=ops.DeleteNode(path=path)))


def _is_document(key: str) -> bool:
    return key.rpartition("/")[2] in _DOCUMENTS


def _put(key: str, value: Buffer, *, if_absent: bool) -> Part:
    data = value.to_bytes()
    if _is_document(key):
        return put_document(key, data, ops.PutDocument.MODE_IF_ABSENT if if_absent else ops.PutDocument.MODE_OVERWRITE)
    return Part(ops.Op(put_key=ops.PutKey(key=key, if_absent=if_absent), data_size=len(data)), data)


def _offset_and_length(byte_range: ByteRequest | None) -> tuple[int, int | None]:
    match byte_range:
        case None:
            return 0, None
        case RangeByteRequest(start, end):
            return start, max(0, end - start)
        case OffsetByteRequest(offset):
            return offset, None
        case SuffixByteRequest(suffix):
            return -suffix, suffix
    raise TypeError(f"Unexpected byte_range, got {byte_range}.")
