"""A run that was set up in memory, as a script or a command line that gives the same pixels."""

import hashlib
import json
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.component import Component
from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile
from srr_core.io.reading import open_images, read_image
from srr_core.io.writing import write_image
from srr_core.pipeline.job import Job
from srr_core.plugins import registry
from srr_core.recipe.files import write_recipe
from srr_core.recipe.recipe import Recipe
from srr_core.recipe.records import MAX_EMBEDDED
from srr_core.runtime.memory import check_memory
from srr_core.sum_prior import SumPrior

_HOLDERS = ("degradation", "noise", "prior", "solver", "reference", "mask")


class FolderNeeded(SrrError):
    """Something exists only in memory, and no folder was given to keep it in."""


@dataclass(frozen=True)
class Run:
    """One image's job, and where the image came from."""

    name: str
    job: Job
    image: ImageFile
    """What the job was planned on."""
    path: Path | None = None
    """Its file, which is used only if it still holds the same pixels."""


def as_script(runs: Sequence[Run], folder: Path | None = None) -> str:
    """Return Python that repeats `runs` and writes each result into the working folder.

    Arrays that no file holds are written to `folder`. If that is None, raises `FolderNeeded`.
    """
    parts = ["import srr_core\n"]
    for run, output in zip(runs, _outputs(runs), strict=True):
        source, recipe = _source(run, folder), _with_files(run.job.recipe, folder)
        keywords = "".join(f", {key}={value!r}" for key, value in _overrides(run, source).items())
        folders = [str(path.resolve().parent) for path in recipe.files()]
        text = recipe.to_toml().replace("\\", "\\\\").replace("'''", r"\'\'\'")
        parts.append(
            f"source = srr_core.read_image({str(source)!r})\n"
            f"recipe = srr_core.Recipe.from_toml(\n'''\n{text}''',\n"
            f"    folders={list(dict.fromkeys(folders))!r},\n)\n"
            f"result = srr_core.super_resolve(source, recipe=recipe{keywords})\n"
            f"srr_core.write_image({output!r}, result.to_file())\n"
        )
    return "\n".join(parts)


def as_command(runs: Sequence[Run], folder: Path) -> str:
    """Return a line of `srr run` for each run. Recipes, arrays and results go to `folder`."""
    lines, folder = [], folder.resolve()
    for run, output in zip(runs, _outputs(runs), strict=True):
        source, recipe = _source(run, folder), _with_files(run.job.recipe, folder)
        saved = folder / f"{_stem(run.name)}-{_digest(recipe.to_toml().encode())}.toml"
        write_recipe(saved, recipe)
        words = ["srr", "run", source, "-o", folder / output, "--recipe", saved]
        words += ["--estimates", "recipe", "--dtype", "float32", "--no-labels"]
        for key, value in _overrides(run, source).items():
            words += [f"--{key.replace('_', '-')}", "x".join(map(repr, np.ravel(value).tolist()))]
        for key, paths in _files(recipe):
            places = [str(path.resolve()) for path in _each(paths)]
            if any(Path(place).parent != folder for place in places):
                value = places if isinstance(paths, tuple) else places[0]
                words += ["--set", f"{key}={json.dumps(value, ensure_ascii=False)}"]
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        lines.append(join([str(word) for word in words]))
    return "\n".join(lines)


def save_recipe(path: Path, recipe: Recipe, *, overwrite: bool = False) -> None:
    """Write a recipe and, beside it, the arrays that are too large to embed."""
    write_recipe(path, _with_files(recipe.checked(), path.parent), overwrite=overwrite)


def _overrides(run: Run, source: Path) -> dict[str, Any]:
    """Return what was said of the image that its file does not say."""
    image, stored = run.image, open_images(source)[0]
    found: dict[str, Any] = {}
    if image.pixel_size and image.spacing != stored.spacing:
        found["pixel_size"] = tuple(step for axis, step in image.spacing.items() if axis != "T")
    if np.isfinite(level := run.job.image.saturation):
        found["saturation"] = level
    return found


def _outputs(runs: Sequence[Run]) -> list[str]:
    numbers = [f"-{k + 1}" * (len(runs) > 1) for k in range(len(runs))]
    return [f"{_stem(run.name)}{n}-srr.tif" for run, n in zip(runs, numbers, strict=True)]


def _stem(name: str) -> str:
    return re.sub(r"\W+", "-", name).strip("-")[:60] or "image"


def _digest(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _source(run: Run, folder: Path | None) -> Path:
    """Return a file that holds the run's image with the same axes."""
    image, channels = run.image, run.job.channel_axis
    check_memory(3 * image.nbytes, "a copy of it")
    image = replace(image, pixels=np.asarray(image.pixels), native={})
    if channels is not None and image.unnamed_axes and image.axes == run.job.file.axes:
        image = replace(image, axes=f"{image.axes[:channels]}C{image.axes[channels + 1 :]}")
    with suppress(SrrError):
        file = read_image(run.path) if run.path else image
        same = (file.axes, file.pixels.dtype) == (image.axes, image.pixels.dtype)
        if run.path and same and np.array_equal(file.pixels, image.pixels, equal_nan=True):
            return run.path.resolve()
    return _kept(image, run.name, folder)


def _kept(image: ImageFile, name: str, folder: Path | None) -> Path:
    """Write an image under a name that follows from its content, so that none replaces another."""
    if folder is None:
        raise FolderNeeded(f"{name} is in no file; give a folder to keep it in")
    pixels = np.ascontiguousarray(image.pixels)
    about = (_digest(pixels.data), pixels.shape, pixels.dtype, image.axes, image.spacing)
    path = folder.resolve() / f"{_stem(name)}-{_digest(repr(about).encode())}.tif"
    if not path.exists():
        write_image(path, image)
    return path


def _with_files(recipe: Recipe, folder: Path | None) -> Recipe:
    """Return a checked recipe with files in place of the arrays that it cannot embed."""

    def stored(key: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(stored(key, item) for item in value)
        if not isinstance(value, np.ndarray) or value.size <= MAX_EMBEDDED:
            return value
        color = key not in ("mask", "noise") and value.ndim == 3 and value.shape[-1] in (3, 4)
        plane = value.shape[-2 - color :]
        if value.size != np.prod(plane):
            raise SrrError(f"a recipe cannot keep a {key} that has several planes; use one plane")
        return _kept(ImageFile(value.reshape(plane), "YX" + "S" * color), key, folder)

    return replace(recipe, **{key: _visit(key, getattr(recipe, key), stored) for key in _HOLDERS})


def _files(recipe: Recipe) -> list[tuple[str, Any]]:
    """Return the key for `--set` and the value of each choice that names files."""
    found = []

    def note(key: str, value: Any) -> Any:
        if any(_each(value)):
            found.append((key, value))
        return value

    for key in _HOLDERS:
        _visit(key, getattr(recipe, key), note)
    return found


def _each(value: Any) -> Iterator[Path]:
    return (v for v in (value if isinstance(value, tuple) else [value]) if isinstance(v, Path))


def _visit(key: str, value: Any, change: Callable[[str, Any], Any]) -> Any:
    """Return a choice with `change` applied to all that is not a component, at any depth."""
    if type(value) is SumPrior:
        return SumPrior(_visit(key, value.priors, change))
    if isinstance(value, tuple) and any(isinstance(item, Component) for item in value):
        return tuple(_visit(f"{key}.{k}", item, change) for k, item in enumerate(value))
    if isinstance(value, Component):
        cls, given = registry().unpack(value.kind, value)
        return cls(**{name: _visit(f"{key}.{name}", item, change) for name, item in given.items()})
    return change(key, value)
