"""How large an image may be. Both limits are checked against headers, before any decoding."""

from pathlib import Path

import psutil

from srr_core.errors import SrrError

MAX_PIXELS = 2**31
"""In one plane of an input file."""

MAX_STORED_PIXELS = 2**40
"""In one plane of a file that can be read in parts."""


def free_memory() -> int:
    """Return the bytes that this process may still use, within its container's limit if any."""
    free: int = psutil.virtual_memory().available
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        free = min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def check_memory(needed: float, what: str) -> None:
    """Refuse work that would take more bytes than are free."""
    free = free_memory()
    if needed > free:
        raise SrrError(
            f"{what} needs {needed / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free; "
            "crop or split the image, or use a machine with more"
        )
