"""The calls that stores and arrays share, on one view of one store."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from google.protobuf.message import Message

from zarrjournal._connection import frames as _frames
from zarrjournal._connection import writes as _writes
from zarrjournal._connection.address import Address
from zarrjournal._connection.arguments import check_key
from zarrjournal._connection.frames import Parts, Reply
from zarrjournal._connection.link import only
from zarrjournal._connection.registry import service_at
from zarrjournal._connection.service import Service
from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api


class Client(NamedTuple):
    """A plain value: it pickles, and looks its connection up in whichever process it is."""

    address: Address
    version: int | None = None
    job: int = 0

    @property
    def service(self) -> Service:
        return service_at(self.address)

    @property
    def view(self) -> api.View | None:
        if self.version is not None:
            return api.View(version=self.version)
        return api.View(job=self.job) if self.job else None

    async def briefly[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Run, from zarr-python's event loop, a function that only reads or writes metadata."""
        return await self.service.pace.run(function, *arguments)

    def ask[R: Message](self, method: str, request: Message, response: type[R]) -> R:
        return response.FromString(self.fetch(method, request, only))

    def fetch[T](self, method: str, request: Message, consume: Callable[[Iterator[Reply]], T]) -> T:
        """Pass the responses to `consume`, which starts over if the owner changes."""
        requests = [_frames.Message(request.SerializeToString())]
        return self.service.call(lambda link: link.exchange(method, requests, consume))

    def stream[T](self, method: str, request: Message, consume: Callable[[Iterator[bytes]], T]) -> T:
        """`fetch`, for responses without data."""
        return self.fetch(method, request, lambda replies: consume(head for head, _ in replies))

    def write(self, parts: Parts, key: str | None = None) -> ops.Outcome:
        check_key(key)
        return _writes.write(self.service, parts, job=self.job, key=key)

    def describe(self, path: str, *, as_known: bool = False) -> api.DescribeResponse:
        request = api.DescribeRequest(view=self.view, path=path, as_known=as_known)
        return self.ask("Describe", request, api.DescribeResponse)

    def get(self, key: str, offset: int = 0, length: int | None = None) -> tuple[bytes, int] | None:
        """Return a range of a value and the whole value's size, or None if the key is absent."""

        def consume(replies: Iterator[Reply]) -> tuple[bytes, int] | None:
            heads, data = zip(*((head, bytes(data)) for head, data in replies), strict=True)
            first = api.GetResponse.FromString(heads[0])
            return (b"".join(data), first.size) if first.found else None

        return self.fetch("Get", api.GetRequest(view=self.view, key=key, offset=offset, length=length), consume)

    def keys(self, prefix: str, *, shallow: bool = False) -> list[str]:
        def consume(responses: Iterator[bytes]) -> list[str]:
            return [key for response in responses for key in api.ListResponse.FromString(response).keys]

        return self.stream("List", api.ListRequest(view=self.view, prefix=prefix, shallow=shallow), consume)
