"""Declaring and removing pyramids."""

import builtins
import operator
from collections.abc import Sequence
from typing import Literal

from zarrjournal._connection.arguments import node_path
from zarrjournal._connection.frames import Part
from zarrjournal._connection.keys import KeyStore
from zarrjournal.errors import InvalidArgumentError, UnsupportedError
from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api


class Pyramids(KeyStore):
    def pyramid(
        self,
        path: str,
        levels: int | None = None,
        factor: int | Sequence[int] = 2,
        method: Literal["mean", "mode", "max", "min", "stride"] = "mean",
    ) -> builtins.list[str]:
        """Declare coarser levels beside the array at `path`, and return their paths.

        From then on they follow the array, and writes to them are refused. The group's OME-NGFF metadata lists them.
        Declaring the same again changes nothing, and declaring another pyramid replaces the first.

        Without `levels`, it adds levels until one fits in a chunk. `factor` has a number for each axis, or one for
        all axes of space. Use the method "mode" for labels.

        >>> image = zarr.create_array(store, name="image/0", shape=(4, 4), chunks=(2, 2), dtype="uint8")
        >>> store.pyramid("image/0", levels=2)
        ['image/1', 'image/2']
        >>> image[:2] = 8
        >>> print(store.array("image/1")[:])
        [[8 8]
         [0 0]]
        """
        try:
            count = None if levels is None else operator.index(levels)
            factors = [factor] if isinstance(factor, int) or not hasattr(factor, "__len__") else factor
            op = ops.Pyramid(levels=count, factor=map(operator.index, factors), method=method)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            op = None
        if op is None or levels == 0 or not op.factor:
            raise InvalidArgumentError(
                "levels and factor take whole numbers from 1 up, and method a name: "
                f"got {levels=}, {factor=}, {method=}"
            )
        return self._declare(path, op)

    def remove_pyramid(self, path: str, *, delete: bool = False) -> builtins.list[str]:
        """End the declaration of the pyramid of the array at `path`, and return the paths of its levels.

        The call compacts, and the levels become ordinary arrays. With `delete` it deletes them instead, which
        needs no compaction, and so works in a job or a spool too.

        >>> store.pyramid("u", levels=1)
        ['u_1']
        >>> store.remove_pyramid("u")
        ['u_1']
        >>> store.array("u_1")[0, 0] = 5
        """
        if delete:
            return self._declare(path, ops.Pyramid(levels=0))
        self._check_writable()
        if self._client.job:
            raise UnsupportedError("keeping the levels takes a compaction: call this on the store, or pass delete=True")
        request = api.RemovePyramidRequest(path=node_path(self, path))
        return [*self._client.ask("RemovePyramid", request, api.RemovePyramidResponse).levels]

    def _declare(self, path: str, op: ops.Pyramid) -> builtins.list[str]:
        self._check_writable()
        op.array.path = node_path(self, path)
        self._client.describe(op.array.path)  # This takes in other tools' edits to the array.
        return [*self._client.write([Part(ops.Op(pyramid=op))]).levels]
