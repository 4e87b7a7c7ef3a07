"""What a result was made from, so that a batch can tell whether it is still up to date."""

import hashlib
import inspect
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from srr_core.io.reading import stamp_of
from srr_core.recipe.files import files_of
from srr_core.recipe.recipe import Recipe
from srr_core.recipe.records import file_hash

_FORMAT = "1"
_NOTICED = "notices"


@dataclass(frozen=True)
class Stamp:
    """What each file of a result records. Its text is words, of which the first four are `run`."""

    run: str
    """The format's version, the input's hash, the image's number in it, and the settings' hash."""
    companions: tuple[str, ...] = ()
    """The endings of the files beside the result, such as "residual.tif"."""
    noticed: bool = False

    @classmethod
    def of(cls, sources: tuple[Path, ...], number: int, settings: str) -> Stamp:
        """Return the stamp of an image in one file, or of the frames in several."""
        hashes = [content_hash(source) for source in sources]
        content = hashes[0] if len(hashes) == 1 else _digest(hashes)
        return cls(f"{_FORMAT} {content} {number} {settings}")

    @classmethod
    def parse(cls, text: str | None) -> Stamp:
        """Undo `str`."""
        words = (text or "").split()
        endings = tuple(word for word in words[4:] if word != _NOTICED and word == Path(word).name)
        return cls(" ".join(words[:4]), endings, _NOTICED in words[4:])

    def __str__(self) -> str:
        return " ".join([self.run, *self.companions, *[_NOTICED] * self.noticed])


def content_hash(path: Path) -> str:
    """Return a file's hash or, for a zarr, that of its files' names, sizes and times."""
    if not path.is_dir():
        return file_hash(path)
    digest = hashlib.sha256()
    for folder, subfolders, names in path.walk():
        subfolders.sort()
        for file in (folder / name for name in sorted(names)):
            # Browsing a folder leaves hidden files in it.
            if not file.name.startswith(".") or file.name.startswith(".z"):
                status = file.stat()
                facts = f"{file.relative_to(path).as_posix()} {status.st_size} {status.st_mtime_ns}"
                digest.update(os.fsencode(facts))
    return digest.hexdigest()


def settings_hash(recipe: Recipe, others: object) -> str:
    """Return text that differs whenever a checked recipe, its files or a plugin's code does."""
    files = [content_hash(path) for path in files_of(recipe)]
    code = sorted({_code_hash(type(part)) for part in recipe.components()})
    return _digest([recipe.to_toml(), others, files, code])[:32]


def made_from(result: Path, source: Path) -> bool:
    """Return whether `result` is an image that was made from the very content of `source`."""
    return content_hash(source) in stamp_of(result).split()


def _code_hash(cls: type) -> str:
    """Return a hash of a plugin's source, since one that is being written keeps its version."""
    package = cls.__module__.partition(".")[0]
    if package not in ("srr_core", "srr_plugins"):
        with suppress(OSError, TypeError, KeyError):  # It was typed at a prompt.
            if package == "__main__":
                return _digest(inspect.getsource(cls))
            file = Path(inspect.getfile(sys.modules[package]))
            files = file.parent.rglob("*.py") if file.name == "__init__.py" else [file]
            return _digest([file_hash(path) for path in sorted(files)])
    return ""


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
