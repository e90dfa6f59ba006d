"""The hook into zarr-python, which turns its assignments and metadata changes into journal writes."""
