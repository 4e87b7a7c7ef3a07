"""Images larger than memory: the same tiles, solved in chunks on dask."""
