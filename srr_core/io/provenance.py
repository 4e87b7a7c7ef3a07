"""Which files a run reads, and whether they are still what a result was made from."""

import hashlib
import os
from pathlib import Path

from srr_core.io.reading import stamp_of
from srr_core.recipe.records import file_hash


def content_hash(path: Path) -> str:
    """Return a file's hash or, for a zarr, that of its files' names, sizes and times."""
    if not path.is_dir():
        return file_hash(path)
    digest = hashlib.sha256()
    for folder, subfolders, names in os.walk(path):
        subfolders.sort()
        for file in (Path(folder, name) for name in sorted(names)):
            # Browsing a folder leaves hidden files in it.
            if not file.name.startswith(".") or file.name.startswith(".z"):
                status = file.stat()
                facts = f"{file.relative_to(path).as_posix()} {status.st_size} {status.st_mtime_ns}"
                digest.update(os.fsencode(facts))
    return digest.hexdigest()


def made_from(result: Path, source: Path) -> bool:
    """Return whether `result` is an image that was made from the very content of `source`."""
    return content_hash(source) in stamp_of(result).split()
