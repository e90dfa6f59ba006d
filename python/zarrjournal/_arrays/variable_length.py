"""Cells of variable length as they travel: each after its size, which is a little-endian uint32."""

from typing import Any

import numpy as np
from numcodecs import VLenBytes, VLenUTF8
from numpy.typing import NDArray

# numcodecs writes the same form, after a count.
_COUNT_BYTES = 4
# So few cells stay in the processor's cache, and reuse each other's memory.
_BATCH_CELLS = 4096
# Fewer strings are not worth NumPy's calls, and longer ones not their padding.
_FEWEST_PADDED = 256
_PADDED_WIDTHS = (32, 128)


def encode(cells: NDArray[Any], dtype: np.dtype[Any]) -> bytes:
    """Return the cells of an array of some type, in C order."""
    flat = cells.ravel()
    return b"".join([_encode_batch(flat[at : at + _BATCH_CELLS], dtype) for at in range(0, flat.size, _BATCH_CELLS)])


def decode(data: memoryview, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    cells: NDArray[Any] = _codec(dtype).decode(count.to_bytes(_COUNT_BYTES, "little") + data)
    return cells


def _codec(dtype: np.dtype[Any]) -> Any:
    return VLenUTF8() if dtype.kind == "T" else VLenBytes()


def _encode_batch(cells: NDArray[Any], dtype: np.dtype[Any]) -> memoryview:
    if cells.dtype == np.dtypes.StringDType() and len(cells) >= _FEWEST_PADDED:
        # NumPy tells no string's size in bytes, so a mark shows where each ends.
        marked = np.strings.add(cells, "\x01")
        for width in _PADDED_WIDTHS:
            if (encoded := _encode_padded(cells, marked, width)) is not None:
                return encoded
    return memoryview(_codec(dtype).encode(cells.astype(object)))[_COUNT_BYTES:]


def _encode_padded(strings: NDArray[Any], marked: NDArray[Any], width: int) -> memoryview | None:
    """Encode strings without making a Python object of each. Return None unless all are shorter than `width` bytes."""
    sizes = np.strings.str_len(marked.astype(f"V{width}").view(f"S{width}")) - 1
    rows = np.empty(len(strings), [("size", "<u4"), ("text", f"V{width}")])
    rows["size"], rows["text"] = sizes, strings.astype(f"V{width}")
    table = rows.view(np.uint8).reshape(len(rows), -1)
    # Where the mark was cut off, what stands in its place is a byte of the string itself.
    if sizes.min() < 0 or table[np.arange(len(rows)), 4 + sizes].any():
        return None
    used = np.arange(4 + width) < 4 + np.arange(width)[:, None]
    return table.ravel()[used.take(sizes, 0).ravel()].data
