"""Options that several commands take, and how their text becomes values."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from srr_core.errors import SrrError

if TYPE_CHECKING:
    from srr_core.recipe.recipe import Recipe

Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
Debug = Annotated[bool, Option("--debug", help="Show the traceback of any error.")]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KIND.KEY=VALUE",
        help="Set a parameter, such as degradation.blur=0.5; `srr plugins NAME` lists them. "
        "Repeat it for more.",
    ),
]
Degradation = Annotated[
    str | None, Option(metavar="NAME", help="The blur and sampling.  [default: auto]")
]
Dtype = Annotated[
    str | None,
    Option(
        metavar="TYPE",
        help="float32, float64, uint8 or uint16. Values are never rescaled.  "
        "[default: the input's, if it holds the result]",
    ),
]


def with_settings(
    recipe: Recipe, settings: Sequence[str] | None, kinds: Sequence[str] | None = None
) -> Recipe:
    """Apply each --set. With `kinds`, only those may be set."""
    for setting in settings or ():
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or (kinds and key.partition(".")[0] not in kinds):
            forms = " or ".join(f"{kind}.KEY=VALUE" for kind in kinds or ("KIND",))
            raise SrrError(f"--set {setting}: say {forms}")
        recipe = recipe.with_setting(key, value)
    return recipe


def numbers(text: str | None, option: str) -> tuple[float, ...] | None:
    """Read "2" or "2x3" as numbers for y and x, and "1x2x2" as numbers for z, y and x."""
    if text is None:
        return None
    try:
        found = tuple(
            float(part) for part in re.split("[x×]", text.lower().strip("x×"), maxsplit=2)
        )
    except ValueError:
        # A comma is not guessed at: 2,5 is two numbers to some and one to others.
        raise SrrError(
            f"{option} takes a number such as 2.5, or YxX or ZxYxX, not {text}"
        ) from None
    return found * 2 if len(found) == 1 else found


def number_or_text(text: str | None) -> float | str | None:
    """Return a number if `text` is one."""
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
