"""The one memory budget: what the machine, the container and the process's own limit leave."""

from contextlib import suppress
from pathlib import Path

import psutil

from srr_core.errors import SrrError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """Return the bytes that this process may still use."""
    process = psutil.Process()
    used, room = process.memory_info(), [psutil.virtual_memory().available]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            room.append(int(Path(name).read_text("ascii")) - used.rss)
    if psutil.LINUX:  # `ulimit -v` and `-d`, as job queues set them
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
    return max(int(min(room)), 0)


def check_memory(
    needed: float, what: str, remedy: str = "crop or split the image, or use a machine with more"
) -> None:
    """Refuse work that would take more bytes than are free."""
    if needed > (free := free_memory()):
        raise SrrError(
            f"{what} needs {needed / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free; "
            + remedy
        )
