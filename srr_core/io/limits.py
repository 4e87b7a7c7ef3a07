"""How large an image may be. Both limits are checked against headers, before any decoding."""

MAX_PIXELS = 2**31
"""In one plane of an input file."""

MAX_STORED_PIXELS = 2**40
"""In one plane of a file that can be read in parts."""
