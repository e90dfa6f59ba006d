"""Giving a node another path, and dropping a range of a dimension."""

import operator

from zarrjournal._connection.arguments import node_path
from zarrjournal._connection.frames import Part
from zarrjournal._connection.keys import KeyStore
from zarrjournal.errors import InvalidArgumentError
from zarrjournal.v1 import ops_pb2 as ops

# No axis is longer, so an end past this means the same as this.
_LONGEST_AXIS = 1 << 62


class Rearranging(KeyStore):
    def move(self, source: str, destination: str) -> None:
        """Rename an array or a group, in one write that copies no chunk. Nothing may be at the destination.

        Groups above the destination are created. Handles to what was moved raise StaleHandleError from then on.

        >>> store.move("u", "old/u")
        >>> store.array("old/u").shape
        (4, 6)
        """
        paths = {"from": node_path(self, source), "to": node_path(self, destination)}
        self._write(Part(ops.Op(move=paths)))

    def drop(self, dimension: str, positions: slice, group: str | None = None, *, key: str | None = None) -> int:
        """Remove a slice of a dimension from all arrays of a group that have it, in one write. Return its length.

        The slice counts in the length that the dimension has when the write takes effect, so `slice(None, -30)`
        keeps the last 30 and may be repeated. Of drops with one `key`, only the first applies. Handles that were
        opened before raise StaleHandleError from then on, unless they append.

        >>> rain = zarr.create_array(store, name="rain", data=np.arange(5), dimension_names=["time"])
        >>> store.drop("time", slice(0, 2))
        2
        >>> store.array("rain")[:].tolist()
        [2, 3, 4]
        """
        self._check_writable()
        if not isinstance(dimension, str):
            raise InvalidArgumentError(f"a dimension is given by its name, and not as {dimension!r}")
        try:
            if not isinstance(positions, slice) or positions.step not in (None, 1):
                raise TypeError
            start, stop = (_clamped(end) for end in (positions.start, positions.stop))
        except TypeError:
            raise InvalidArgumentError(
                f"drop takes a slice of positions with step 1, such as slice(0, 30), and not {positions!r}. "
                "For labels, xarray's ds.indexes[dimension].slice_indexer(first, last) gives one"
            ) from None
        drop = ops.Drop(group=node_path(self, group or ""), dimension=dimension, start=start, stop=stop)
        return self._client.write([Part(ops.Op(drop=drop))], key).dropped


def _clamped(end: int | None) -> int | None:
    return None if end is None else max(-_LONGEST_AXIS, min(operator.index(end), _LONGEST_AXIS))
