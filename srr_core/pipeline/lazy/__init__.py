"""The same tiles, solved by dask: for lazy results, streamed files and clusters."""
