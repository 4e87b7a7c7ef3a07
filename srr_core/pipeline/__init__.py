"""From an image to a result: calibration, tiles, who solves them, and stitching."""
