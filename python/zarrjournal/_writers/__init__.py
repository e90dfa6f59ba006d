"""`to_zarr` and `write_elem`: whole dask, xarray and anndata objects, written in parallel."""
