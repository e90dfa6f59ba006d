"""Zarr's own filters that narrow a type. They wrap around silently, so their result is checked too."""

from typing import Any

import numcodecs
import numpy as np
from numpy.typing import NDArray

from zarrjournal._writers.encoding import Encoding, first
from zarrjournal.errors import InvalidArgumentError

_NARROWING = ("fixedscaleoffset", "astype")


def with_filters(encoding: Encoding, array: Any) -> Encoding:
    """Return an encoding that also refuses the cells which an array's first filter would garble."""
    for codec in array.filters[:1]:
        if hasattr(codec, "get_config"):
            config = codec.get_config()
        else:
            document = codec.to_dict()
            config = {**document.get("configuration", {}), "id": document["name"].removeprefix("numcodecs.")}
        if config["id"] in _NARROWING:
            return _Filtered(encoding, config)
    return encoding


class _Filtered(Encoding):
    def __init__(self, inner: Encoding, config: dict[str, Any]) -> None:
        super().__init__(inner.dtype)
        self._inner = inner
        self._config = config

    def __repr__(self) -> str:
        return f"{self._inner!r} and {sorted(self._config.items())}"

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        cells, codec = self._inner.encode(values), numcodecs.get_codec(self._config)
        with np.errstate(all="ignore"):
            stored = codec.encode(np.ascontiguousarray(cells))
            read = codec.decode(stored).reshape(cells.shape)
        kept = read == cells
        if cells.dtype.kind == "f":
            precision = max(np.finfo(each.dtype).eps for each in (cells, stored) if each.dtype.kind == "f")
            half_step: float = 0.5 / abs(self._config["scale"]) if "scale" in self._config else 0
            kept = np.isclose(read, cells, rtol=4 * precision, atol=np.float64(half_step * 1.001), equal_nan=True)
        if not kept.all():
            raise InvalidArgumentError(f"its filter {codec} cannot hold {first(values, ~kept)}")
        return cells

    def decode(self, cells: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
        return self._inner.decode(cells, like)

    def differs(self, values: NDArray[Any], cells: NDArray[Any]) -> NDArray[np.bool_]:
        return self._inner.differs(values, cells)
