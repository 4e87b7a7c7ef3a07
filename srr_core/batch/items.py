"""A batch before it runs: which images there are, where they go, and which are done."""

import hashlib
import os
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from srr_core.batch.names import result_paths
from srr_core.errors import SrrError
from srr_core.io.finding import (
    Places,
    find_images,
    is_pattern,
    is_zarr,
    named_zarr,
)
from srr_core.io.formats import is_image_name, split_name
from srr_core.io.image_file import ImageFile
from srr_core.io.provenance import content_hash
from srr_core.io.reading import naming, open_images, stamp_of
from srr_core.model.estimate import Estimate
from srr_core.recipe.files import files_of
from srr_core.recipe.recipe import Recipe

type Sharing = Literal["auto", "shared", "separate"]
_STAMP_FORMAT = "1"


@dataclass(frozen=True)
class Settings:
    """All that decides what a batch writes."""

    recipe: Recipe
    facts: Mapping[str, Any]
    """Arguments of `super_resolve` that override what the files say, such as "pixel_size"."""
    dtype: str | None
    estimates: Sharing
    labels: bool | None
    residual: bool
    extras: bool

    def digest(self) -> str:
        """Return text that differs whenever the settings or the files that they name do."""
        rest = {key: value for key, value in vars(self).items() if key != "recipe"}
        hashes = [content_hash(path) for path in files_of(self.recipe)]
        text = f"{self.recipe.checked().to_toml()}{rest}{hashes}"
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def dtype_of(self, image: ImageFile) -> np.dtype[Any]:
        """Return the type of an image's result."""
        own = image.pixels.dtype
        return np.dtype(self.dtype or ("float32" if own == np.float16 else own.name))

    def solved_dtype(self, image: ImageFile) -> np.dtype[Any]:
        """Do as `dtype_of` for intensities, which one bit cannot hold."""
        dtype = self.dtype_of(image)
        return np.dtype(np.float32) if dtype.kind == "b" else dtype

    def group_of(self, image: ImageFile) -> Hashable | None:
        """Return what the images that share their estimates with this one have in common."""
        alone = self.estimates == "separate" or (self.estimates == "auto" and not image.pixel_size)
        if alone or self.recipe.estimates:
            return None
        shape, axis = image.pixels.shape, image.channel_axis
        channels = shape[:-2] if image.unnamed_axes else axis is not None and (axis, shape[axis])
        kind = (image.pixels.dtype.name, channels, image.color and shape[-1])
        if self.estimates == "shared":
            return kind
        size = [f"{side:.3e}" for side in image.pixel_size or ()]
        return (*kind, image.plane_shape, *size, repr(image.optics))


@dataclass(frozen=True)
class Item:
    """One image of a batch. A TIFF may hold several."""

    source: Path
    number: int
    """Which of the file's images, from 1."""
    image: ImageFile
    """With its pixels unread."""
    output: Path

    def stamp(self, digest: str) -> str:
        """Return what its result says of the input and the settings that it was made from."""
        return f"{_STAMP_FORMAT} {content_hash(self.source)} {self.number} {digest}"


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
        # A pattern such as **/* also finds the results of an earlier stretch.
        named = set(find_images(place for place in places if not is_pattern(Path(place))))
        sources = [s for s in sources if s in named or not _is_result(s, target)] or sources
    if as_file and len(sources) > 1:
        raise SrrError(f"there are {len(sources)} inputs, so the output must be a folder")
    found: list[tuple[Path, int, ImageFile]] = []
    faults: dict[Path, SrrError] = {}
    for source in sources:
        try:
            with naming(source):
                images = enumerate(open_images(source), 1)
            found += [(source, number, _calibrated(image, settings)) for number, image in images]
        except SrrError as error:
            faults[source] = error
    if as_file:
        paths = [_numbered(target, number) for _, number, _ in found]
    else:
        names = [_numbered(_suffixed(source), number) for source, number, _ in found]
        tiff = [
            "axes" in image.native or settings.dtype_of(image).kind != "u" for *_, image in found
        ]
        # A damaged file keeps its claim to a name, so that mending it renames no other result.
        paths = result_paths([*names, *map(_suffixed, faults)], tiff + [True] * len(faults), target)
    return [Item(*item, path) for item, path in zip(found, paths, strict=False)], faults, as_file


def finished(
    items: Sequence[Item], settings: Settings, digest: str
) -> tuple[dict[Path, Recipe], dict[Hashable, tuple[Estimate, ...]]]:
    """Return the recipe of each result that is done, and the estimates that groups must keep."""
    done: dict[Path, Recipe] = {}
    shared: dict[Hashable, tuple[Estimate, ...]] = {}
    for item in items:
        with suppress(SrrError):  # A result that is absent or damaged is not done.
            result = open_images(item.output)[0]
            if result.stamp != item.stamp(digest):
                continue
            estimates = Recipe.from_toml(result.recipe).estimates if result.recipe else ()
            group = settings.group_of(item.image)
            if group is None or not estimates or shared.setdefault(group, estimates) == estimates:
                done[item.output] = replace(settings.recipe, estimates=estimates)
    return done, shared


def _names_a_file(output: str | os.PathLike[str], lone_input: bool) -> bool:
    path = Path(output).expanduser()
    if path.is_dir() or os.fspath(output).endswith(("/", os.sep)):
        return named_zarr(path)
    known = named_zarr(path) or is_image_name(path)
    return known or path.is_file() or (lone_input and bool(path.suffix))


def _is_result(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve()) and bool(stamp_of(path))


def _calibrated(image: ImageFile, settings: Settings) -> ImageFile:
    size = settings.facts.get("pixel_size")
    if size is None:
        return image
    old, density = image.pixel_size, image.resolution
    if old and density:  # The file keeps its own unit, in which its other lengths are given.
        density = density[0] * old[0] / size[0], density[1] * old[1] / size[1]
        return replace(image, pixel_size=size, resolution=density)
    imagej = {key: value for key, value in image.native.get("imagej", {}).items() if key != "unit"}
    native = {**image.native, "imagej": imagej} if imagej else image.native
    return replace(image, pixel_size=size, resolution=None, native=native)


def _suffixed(source: Path) -> Path:
    """Return a name that says zarr for any zarr, such as a plate's field "0"."""
    bare = source.is_dir() and not named_zarr(source)
    return source.resolve().with_name(f"{source.resolve().name}.ome.zarr") if bare else source


def _numbered(path: Path, number: int) -> Path:
    stem, suffix = split_name(path)
    return path if number == 1 else path.with_name(f"{stem}_image{number}{suffix}")
