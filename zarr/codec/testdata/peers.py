"""Decode and encode the cases in a folder with numcodecs or TensorStore.

For case N, this reads N.raw and N.ours, and writes N.decoded (from N.ours) and N.theirs (from N.raw).
"""

import json
import sys
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import tensorstore


def with_numcodecs(config: dict[str, Any], cells: np.ndarray, ours: bytes) -> tuple[bytes, bytes]:
    codec = numcodecs.get_codec(config)
    return bytes(codec.decode(ours)), bytes(codec.encode(cells))


def with_tensorstore(config: dict[str, Any], cells: np.ndarray, ours: bytes) -> tuple[bytes, bytes]:
    cells = cells.view(f"<u{cells.itemsize}")
    metadata = {"shape": cells.shape, "chunks": cells.shape, "dtype": cells.dtype.str, "compressor": config}
    array = tensorstore.open({"driver": "zarr", "kvstore": "memory://", "metadata": metadata}, create=True).result()
    store = array.kvstore
    assert store is not None
    store["0"] = ours
    decoded = array.read().result().tobytes()
    array[...] = cells
    return decoded, store["0"]


def main(peer: str, folder: Path) -> None:
    run = {"numcodecs": with_numcodecs, "tensorstore": with_tensorstore}[peer]
    for number, case in enumerate(json.loads((folder / "cases.json").read_text())):
        path = folder / str(number)
        cells = np.fromfile(path.with_suffix(".raw"), f"S{case['ItemSize']}")
        try:
            decoded, theirs = run(case["Config"], cells, path.with_suffix(".ours").read_bytes())
        except Exception as error:
            error.add_note(f"case {number}: {case}, {cells.size} cells")
            raise
        path.with_suffix(".decoded").write_bytes(decoded)
        path.with_suffix(".theirs").write_bytes(theirs)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
