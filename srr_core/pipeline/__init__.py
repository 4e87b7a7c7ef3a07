"""The way from an array to a result: planes, tiles, threads and stitching."""
