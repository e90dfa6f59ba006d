"""Proving that the wrappers work with the zarr-python that is installed, whatever its version.

Each kind of change is made once on a stand-in for journald, and must arrive there as the op that it should be.
"""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np
import zarr
from zarr.storage import StorePath

from zarrjournal._connection.frames import Part, Parts
from zarrjournal._hook.store import HookedStore
from zarrjournal.errors import UnsupportedError
from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api

_TESTED = "zarr>=3.3,<3.6"

try:
    from zarrjournal._hook.wrappers import displaced
except (ImportError, AttributeError) as error:  # zarr-python has moved a private name
    _moved = str(error)

    def displaced() -> list[str]:
        return [_moved]


def check() -> None:
    """Refuse to go on unless the wrappers are in place, and work."""
    if failure := ", ".join(displaced()) or _first_failure():
        raise UnsupportedError(
            f"zarrjournal cannot hook zarr {zarr.__version__} ({failure}): upgrade zarrjournal, or install "
            f'"{_TESTED}" and let no other package replace its functions'
        )


class _StandIn:
    """Takes the place of a Client. It holds nothing but the documents that it was sent."""

    address = SimpleNamespace(location="a stand-in")
    version = None
    job = 0

    def __init__(self) -> None:
        self.documents: dict[str, bytes] = {}
        self.last: Part | None = None

    async def briefly(self, function: Any, *arguments: Any) -> Any:
        return function(*arguments)

    def get(self, key: str, offset: int = 0, length: int | None = None) -> tuple[bytes, int] | None:
        return (self.documents[key], len(self.documents[key])) if key in self.documents else None

    def keys(self, prefix: str, *, shallow: bool = False) -> list[str]:
        return [key for key in self.documents if key.startswith(prefix)]

    def describe(self, path: str, *, as_known: bool = False) -> api.DescribeResponse:
        document = self.documents.get(f"{path}/zarr.json")
        if document is None:
            raise UnsupportedError("there is no array yet")
        return api.DescribeResponse(generation=1, shape=[4], chunks=[4], unit=[4], document=document)

    def write(self, parts: Parts, key: str | None = None) -> ops.Outcome:
        for part in parts() if callable(parts) else parts:
            self.last = part
            if part.op.HasField("put_document"):
                self.documents.setdefault(part.op.put_document.key, part.op.put_document.document)
        return ops.Outcome(generations=[1], appended=[ops.Span(start=4, count=1)])


@functools.cache
def _first_failure() -> str | None:
    stand_in: Any = _StandIn()
    store, step = HookedStore(stand_in), ""

    def arrived(**fields: Any) -> None:
        ((kind, expected),) = fields.items()
        last, stand_in.last = stand_in.last, None
        found = last and last.op.HasField(kind) and getattr(last.op, kind)
        if not found or any(getattr(found, name) != value for name, value in expected.items()):
            raise UnsupportedError(f"it does not become {kind}")

    try:
        step = "creating a group"
        group = zarr.create_group(store, zarr_format=3)
        arrived(put_document={"mode": ops.PutDocument.MODE_CREATE})
        step = "changing a group's attributes"
        group.attrs["a"] = 1
        arrived(put_document={"mode": ops.PutDocument.MODE_MERGE})
        step = "creating an array"
        array: Any = zarr.create_array(StorePath(store, "u"), shape=(4,), chunks=(4,), dtype="u1", zarr_format=3)
        arrived(put_document={"mode": ops.PutDocument.MODE_CREATE})
        step = "changing an array's attributes"
        array.attrs["a"] = 1
        arrived(put_document={"mode": ops.PutDocument.MODE_MERGE})
        step = "assigning to a slice"
        array[1::2] = 7
        arrived(put_cells={"selection": ops.Selection(start=[1], count=[2], step=[2])})
        points = {"selection": ops.Selection(points=np.array([3, 0], "<i8").tobytes())}
        step = "assigning to indices"
        array.oindex[[3, 0]] = [1, 2]
        arrived(put_cells=points)
        step = "assigning to points"
        array.vindex[[3, 0]] = [1, 2]
        arrived(put_cells=points)
        step = "appending"
        array.append(np.ones(1, "u1"))
        arrived(put_cells={"appended": True})
        step = "resizing"
        array.resize((2,))
        arrived(resize={"shape": [2], "from": [5]})
    except Exception as error:  # a function whose arguments have changed can raise anything
        return f"{step} fails: {error}"
    return None
