"""Write dense and sparse dask arrays with anndata, concatenate them on disk, and save an .h5ad file.

python examples/anndata_concat.py FOLDER
"""

import sys
from pathlib import Path

import anndata as ad
import dask.array as da
import numpy as np
import scipy.sparse
import zarr
from distributed import Client

import zarrjournal


def sample(name: str, seed: int) -> ad.AnnData:
    counts = np.random.default_rng(seed).poisson(0.3, (300, 40)).astype("float32")
    adata = ad.AnnData(
        da.from_array(counts, chunks=(70, 40)).map_blocks(scipy.sparse.csr_matrix),
        layers={"dense": da.from_array(counts, chunks=(70, 15))},
    )
    adata.obs_names = [f"{name}-{cell}" for cell in range(300)]
    return adata


def main(folder: Path) -> None:
    first, second = sample("first", 1), sample("second", 2)

    with zarrjournal.open(folder / "cells.zarr") as store:
        root = zarr.open_group(store)
        ad.io.write_elem(root, "first", first)  # safe, but anndata writes one block at a time
        zarrjournal.write_elem(root, "second", second)  # the same, in parallel
        ad.experimental.concat_on_disk([root.get_group("first"), root.get_group("second")], root.create_group("all"))

    ad.read_zarr(folder / "cells.zarr" / "all").write_h5ad(folder / "cells.h5ad")

    result = ad.read_h5ad(folder / "cells.h5ad")
    expected = ad.concat([first.to_memory(), second.to_memory()])
    assert list(result.obs_names) == list(expected.obs_names)
    np.testing.assert_array_equal(scipy.sparse.csr_matrix(result.X).toarray(), expected.layers["dense"])
    np.testing.assert_array_equal(result.layers["dense"], expected.layers["dense"])
    print("all cells are right")


if __name__ == "__main__":
    with Client(n_workers=2, dashboard_address=None):
        main(Path(sys.argv[1]))
