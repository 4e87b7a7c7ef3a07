"""Recipes in files of their own, and in the results that they made."""

import os
from pathlib import Path

from srr_core.errors import SrrError
from srr_core.io.finding import find_images, is_zarr
from srr_core.io.formats import is_image_name
from srr_core.io.reading import naming, open_images
from srr_core.io.writing import write_text
from srr_core.recipe.recipe import Recipe
from srr_core.recipe.records import MAX_LENGTH


def read_recipe(path: str | os.PathLike[str], *folders: Path) -> Recipe:
    """Read a TOML recipe, or the one in a result's metadata.

    Files that it names are looked for beside it, in the working folder, and in `folders`. Nobody
    reads the recipe in a result before running it, so that one may name only what lies in its own
    folder, or a file whose hash it records.
    """
    path = Path(path)
    with naming(path):
        result = (path.suffix != ".toml" and is_image_name(path)) or is_zarr(path)
        text = open_images(path)[0].recipe if result else _text(path)
        if text is None:
            raise SrrError("it holds no recipe; give a result of srr, or a TOML file")
        return Recipe.from_toml(
            text, [path.parent], elsewhere=[Path(), *folders], trusted=not result
        )


def write_recipe(path: str | os.PathLike[str], recipe: Recipe, *, overwrite: bool = False) -> None:
    """Save a recipe as TOML."""
    write_text(Path(path), recipe.to_toml(), overwrite=overwrite)


def files_of(recipe: Recipe) -> list[Path]:
    """Return the files that a checked recipe reads, with the images in any folder that it names."""
    paths = recipe.files()
    return [file for path in paths for file in (find_images(path) if path.is_dir() else [path])]


def _text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MAX_LENGTH + 1)  # Enough to refuse it, even if it has no end.
    except OSError as error:
        raise SrrError(str(error.strerror).lower()) from error
    except UnicodeDecodeError as error:
        raise SrrError("a recipe is TOML in UTF-8; save it with that encoding") from error
