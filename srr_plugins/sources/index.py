"""Searches a folder by its images' features, which are cached and kept up to date."""

import contextlib
import hashlib
import os
import tempfile
import threading
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs

from srr_core import SrrError, find_images
from srr_plugins.registration.features import Features, detect, match, votes
from srr_plugins.sources.matching import read_reference

FORMAT = 1
MAX_IMAGES = 50_000

_PIXELS = 200_000  # with which each image is looked at
MAX_FEATURES = 800  # of one image
MAX_QUERIES = 500
_INDEXING = threading.Lock()  # The planes of a stack would otherwise all do the same work.


def search(
    query: Features, folder: Path, checkpoint: Callable[[], object] = lambda: None
) -> tuple[list[tuple[Path, int]], list[str]]:
    """Rank a folder's images by how many of their matches with `query` agree with each other.

    With the ranking comes a sentence on each file that cannot be read.
    """
    if not folder.is_dir():
        raise SrrError(f"{folder} is not a folder. Give a folder of images to search.")
    paths = find_images(folder)
    if len(paths) > MAX_IMAGES:
        raise SrrError(
            f"{folder.name} holds {len(paths)} images, and up to {MAX_IMAGES} can be searched. "
            "Give a smaller folder."
        )
    cache = cache_folder() / _digest(folder.resolve())
    query = _coarsest(query, MAX_QUERIES)
    ranking, faults, current = [], [], set()
    with _INDEXING:
        for path in paths:
            checkpoint()
            try:
                status = path.stat()
                # A file that changes gets a new name here, so no entry is ever out of date.
                key = path.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                stored = cache / f"{_digest(key)}.npz"
                current.add(stored)
                train = _features(path, stored)
            except (SrrError, OSError) as error:
                faults.append(f"{path.name} was skipped, as it cannot be read: {error}")
            else:
                ranking.append((path, int(votes(*match(query, train)).sum(1).max(initial=0))))
        with contextlib.suppress(OSError):
            for stale in set(cache.glob("*.npz")) - current:
                stale.unlink()
    return sorted(ranking, key=lambda entry: -entry[1]), faults


def cache_folder() -> Path:
    """Return where indexes are kept: under `SRR_CACHE`, or in the user's cache."""
    return Path(os.environ.get("SRR_CACHE") or platformdirs.user_cache_dir("napari-srr")) / "index"


def _features(path: Path, stored: Path) -> Features:
    damage = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile
    with contextlib.suppress(*damage), stored.open("rb") as file, np.load(file) as arrays:
        if arrays["format"] == FORMAT:
            return Features(arrays["places"], arrays["frames"], arrays["descriptors"])
    found = _coarsest(detect(read_reference(path), _PIXELS), MAX_FEATURES)
    # A cache that cannot be written only costs time.
    with contextlib.suppress(OSError):
        stored.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=stored.parent, delete=False) as partial:
            np.savez(partial, format=FORMAT, **vars(found))
        Path(partial.name).replace(stored)
    return found


def _coarsest(features: Features, count: int) -> Features:
    """Return the largest features, which are those that survive a loss of resolution."""
    return features[np.argsort(-np.abs(features.frames), kind="stable")[:count]]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
