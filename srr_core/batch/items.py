"""A batch before it runs: which images there are, where they go, and which are done."""

import os
from dataclasses import dataclass
from pathlib import Path

from srr_core.batch.frames import Found, joined, series_name
from srr_core.batch.names import beside, result_paths
from srr_core.batch.provenance import Stamp
from srr_core.batch.settings import Settings
from srr_core.errors import SrrError
from srr_core.io.finding import Places, find_images, is_pattern, is_zarr, named_zarr
from srr_core.io.formats import is_image_name, split_name
from srr_core.io.image_file import ImageFile
from srr_core.io.reading import naming, open_images, stamp_of


@dataclass(frozen=True)
class Item:
    """One image of a batch. A file may hold several."""

    sources: tuple[Path, ...]
    """Its file, or one for each frame."""
    number: int
    """Which of the file's images, from 1."""
    image: ImageFile
    """With its pixels unread."""
    output: Path

    @property
    def source(self) -> Path:
        """The file by which it is known."""
        return self.sources[0]

    def stamp(self, settings: Settings) -> Stamp:
        """Return what its result says of the input and the settings that it was made from."""
        return Stamp.of(self.sources, self.number, settings.digest)

    def finished(self, settings: Settings) -> ImageFile | None:
        """Return its result, if that is whole and was made from the same input and settings."""
        try:
            result = open_images(self.output)[0]
            stamp = Stamp.parse(result.stamp)
            if stamp.run != self.stamp(settings).run:
                return None
        except SrrError:  # It is absent or damaged.
            return None
        if self.output.is_dir():
            from srr_core.io.zarr_reader import is_complete

            if not is_complete(self.output):
                return None
        return result if all(beside(self.output, e).exists() for e in stamp.companions) else None


def items_of(
    inputs: Places, output: str | os.PathLike[str], settings: Settings
) -> tuple[list[Item], dict[Path, SrrError], bool]:
    """Return the images, the files that cannot be opened, and whether `output` names a file."""
    places = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    sources, target = find_images(places), Path(output).expanduser()
    if not sources:
        raise SrrError("give at least one file or folder")
    first = Path(places[0]).expanduser()
    as_file = _names_a_file(output, len(places) == 1 and (first.is_file() or is_zarr(first)))
    if not as_file and any(is_pattern(Path(place)) for place in places):
        # A pattern such as **/* also finds the results of an earlier run.
        named = set(find_images(place for place in places if not is_pattern(Path(place))))
        sources = [s for s in sources if s in named or not _is_result(s, target)] or sources
    found: list[Found] = []
    faults: dict[Path, SrrError] = {}
    for source in sources:
        try:
            with naming(source):
                images = enumerate(map(settings.described, open_images(source)), 1)
                found += [((source,), number, image) for number, image in images]
        except SrrError as error:
            faults[source] = error
    if settings.fuses:
        found = joined(found)
        # A series that lacks a frame would pass for a whole one.
        folders = {files[0].parent for files, *_ in found if len(files) > 1}
        if fault := next((e for path, e in faults.items() if path.parent in folders), None):
            raise fault
    if as_file and (count := len({files for files, *_ in found}) + len(faults)) > 1:
        raise SrrError(f"there are {count} inputs, so the output must be a folder")
    if as_file:
        paths = [_numbered(target, number) for _, number, _ in found]
    else:
        names = [
            _numbered(series_name(files) if files[1:] else _suffixed(files[0]), number)
            for files, number, _ in found
        ]
        tiff = [not _suits_png(image, settings) for *_, image in found]
        # A damaged file keeps its claim to a name, so that mending it renames no other result.
        paths = result_paths([*names, *map(_suffixed, faults)], tiff + [True] * len(faults), target)
    return [Item(*item, path) for item, path in zip(found, paths, strict=False)], faults, as_file


def _suits_png(image: ImageFile, settings: Settings) -> bool:
    """Return whether an image came from a picture's format, and its result fits one."""
    picture = "axes" not in image.native and settings.result_axes(image) in ("YX", "YXS")
    return picture and (settings.dtype or image.pixels.dtype.name) in ("uint8", "uint16")


def _names_a_file(output: str | os.PathLike[str], lone_input: bool) -> bool:
    path = Path(output).expanduser()
    if path.is_dir() or os.fspath(output).endswith(("/", os.sep)):
        return named_zarr(path)
    known = named_zarr(path) or (bool(path.suffix) and is_image_name(path))
    return known or path.is_file() or (lone_input and bool(path.suffix))


def _is_result(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve()) and bool(stamp_of(path))


def _suffixed(source: Path) -> Path:
    """Return a name that says zarr for any zarr, such as a plate's field "0"."""
    bare = source.is_dir() and not named_zarr(source)
    return source.resolve().with_name(f"{source.resolve().name}.ome.zarr") if bare else source


def _numbered(path: Path, number: int) -> Path:
    stem, suffix = split_name(path)
    return path if number == 1 else path.with_name(f"{stem}_image{number}{suffix}")
