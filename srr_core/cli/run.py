"""`srr run`."""

import logging
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import srr_core
from srr_core.cli import options
from srr_core.cli.outcomes import as_json, summarise, tell, tell_error
from srr_core.cli.terminal import progress_bar, say
from srr_core.errors import SrrError

_SHARING: dict[str, Literal["auto", "shared", "separate"]] = {
    "auto": "auto",
    "shared": "shared",
    "separate": "separate",
    "recipe": "auto",  # A recipe's estimates take precedence, if they are left in it.
}


def _flag(name: str, text: str) -> Any:
    return Option(name, help=text, show_default=False)


def _value(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


def run(
    inputs: Annotated[list[str], Argument(help="Image files, folders or patterns.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="A folder, or for one input a file.")
    ],
    scale: Annotated[str | None, _value("N", "From 1 to 8, or YxX such as 4x2, or ZxYxX.")] = None,
    prior: Annotated[
        list[str] | None, _value("NAME", "Repeat it to add priors.  [default: auto]")
    ] = None,
    degradation: options.Degradation = None,
    solver: Annotated[str | None, _value("NAME", "[default: auto]")] = None,
    noise: Annotated[
        str | None,
        _value(
            "SD", "A standard deviation in the image's units, or a map's file.  [default: auto]"
        ),
    ] = None,
    settings: options.Settings = None,
    recipe: Annotated[
        Path | None, _value("FILE", "Start from the choices in a TOML file or an earlier result.")
    ] = None,
    reference: Annotated[
        list[Path] | None, _value("PATH", "A sharp image, or a folder of them, to lend detail.")
    ] = None,
    fuse: Annotated[
        str | None,
        _value(
            "N",
            "`all` frames into one image, or each from its nearest N. Frames lie along T, "
            "or are a folder's files.",
        ),
    ] = None,
    volume: Annotated[
        bool | None,
        _flag("--volume/--no-volume", "Solve a z-stack in 3-D.  [default: if its optics allow]"),
    ] = None,
    isotropic: Annotated[
        bool | None, _flag("--isotropic/--no-isotropic", "Make voxels as deep as they are wide.")
    ] = None,
    mask: Annotated[Path | None, _value("FILE", "An image that is 0 at pixels to ignore.")] = None,
    axes: Annotated[
        str | None, _value("LETTERS", "Such as TZCYX, in the file's order.  [default: the file's]")
    ] = None,
    pixel_size: Annotated[
        str | None, _value("UM", "In micrometres: one number, YxX or ZxYxX.  [default: the file's]")
    ] = None,
    saturation: Annotated[
        float | None, _value("VALUE", "Where the camera clips.  [default: the file's]")
    ] = None,
    estimates: Annotated[
        str,
        _value(
            "HOW",
            "Noise and blur: shared by all files, separate for each, or those in the recipe. "
            "With auto, alike calibrated files share them.  "
            "[default: auto]",
        ),
    ] = "auto",
    group_by: Annotated[
        str | None,
        _value(
            "HOW",
            "Share estimates by `channel`, or by what a regular expression matches in each path.",
        ),
    ] = None,
    nonnegative: Annotated[
        bool | None, _flag("--nonnegative/--no-nonnegative", "Allow no values below 0.")
    ] = None,
    remove_hot_pixels: Annotated[
        bool | None, _flag("--remove-hot-pixels/--keep-hot-pixels", "Ignore lone bright pixels.")
    ] = None,
    labels: Annotated[
        bool | None,
        _flag("--labels/--no-labels", "Values are object numbers.  [default: judged per image]"),
    ] = None,
    dtype: options.Dtype = None,
    uncertainty: Annotated[
        bool | None, _flag("--uncertainty/--no-uncertainty", "Write NAME.uncertainty.tif too.")
    ] = None,
    residual: Annotated[bool, _flag("--residual", "Write NAME.residual.tif too.")] = False,
    extras: Annotated[bool, _flag("--extras", "Write the prior's maps and tables too.")] = False,
    save_recipe: Annotated[Path | None, _value("FILE", "Write the recipe as TOML too.")] = None,
    overwrite: options.Overwrite = False,
    redo: Annotated[bool, _flag("--redo", "Replace even results that are up to date.")] = False,
    strict: Annotated[bool, _flag("--strict", "Fail any image that has a note.")] = False,
    json: Annotated[bool, _flag("--json", "Print only a line of JSON for each image.")] = False,
    quiet: Annotated[bool, _flag("--quiet", "Print only errors, and any JSON.")] = False,
    debug: options.Debug = False,
    tile: Annotated[int | None, _value("N", "A tile's side in input pixels.")] = None,
    workers: Annotated[int | None, _value("N", "Threads.  [default: one a core]")] = None,
    scheduler: Annotated[
        str | None, _value("ADDRESS", "Run on this dask cluster, which must see the same files.")
    ] = None,
) -> None:
    """Super-resolve image files.

    Only --scale is needed: noise and blur are estimated. A stopped batch goes on where it ended.
    """
    if estimates not in _SHARING:
        raise SrrError(f"--estimates must be one of {', '.join(_SHARING)}, not {estimates!r}")
    if save_recipe and save_recipe.suffix.lower() != ".toml":
        raise SrrError(f"--save-recipe {save_recipe}: end the name in .toml")
    saved = _saved_recipe(recipe, inputs, estimates, silent=json or quiet)
    chosen = saved.without_estimates().changed(
        scale=options.numbers(scale, "--scale"),
        prior=prior[0] if prior and len(prior) == 1 else prior or None,
        degradation=degradation,
        solver=solver,
        noise=options.number_or_text(noise),
        reference=reference or None,
        fuse=int(fuse) if fuse and fuse.isdecimal() else fuse,
        volume=volume,
        isotropic=isotropic,
        mask=mask,
        nonnegative=nonnegative,
        remove_hot_pixels=remove_hot_pixels,
        uncertainty=uncertainty,
    )
    chosen = options.with_settings(chosen, settings)
    if chosen.scale is None:
        raise SrrError("give --scale, from 1 to 8")
    chosen = chosen.with_estimates_of(saved)
    if estimates == "recipe" and not chosen.estimates:
        raise SrrError(
            "--estimates recipe needs a --recipe that has estimates, "
            "and the same scale, degradation, noise and mask"
        )
    logging.getLogger("srr_core").setLevel(logging.ERROR if quiet else logging.NOTSET)
    stdout = sys.stdout
    # Whatever a plugin prints must not get between the lines of JSON.
    with redirect_stdout(sys.stderr if json else stdout), progress_bar(quiet) as show:

        def progress(step: srr_core.BatchStep) -> None:
            show(step.done / step.total, step.note or (step.source.name if step.source else ""))
            if step.outcome:
                tell_error(step.outcome, debug)
                if json:
                    print(as_json(step.outcome), file=stdout, flush=True)
                elif not quiet:
                    tell(step.outcome)

        outcomes = srr_core.run_files(
            inputs,
            output,
            recipe=chosen,
            estimates=_SHARING[estimates],
            pixel_size=options.numbers(pixel_size, "--pixel-size"),
            axes=axes,
            saturation=saturation,
            group_by=group_by,
            labels=labels,
            dtype=dtype,
            residual=residual,
            extras=extras,
            overwrite=overwrite,
            redo=redo,
            strict=strict,
            tile="auto" if tile is None else tile,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    recipes = [outcome.recipe for outcome in outcomes if outcome.recipe]
    if save_recipe and recipes:
        alike = all(other.estimates == recipes[0].estimates for other in recipes)
        common = recipes[0] if alike else recipes[0].without_estimates()
        srr_core.write_recipe(save_recipe, common.checked(), overwrite=overwrite or redo)
    if not (json or quiet):
        summarise(outcomes)
    if any(outcome.error for outcome in outcomes):
        raise typer.Exit(1)


def _saved_recipe(
    path: Path | None, inputs: list[str], estimates: str, silent: bool
) -> srr_core.Recipe:
    """Read the recipe. Its estimates would mislead on another image, so they stay on request."""
    from srr_core.batch.provenance import made_from

    if path is None:
        return srr_core.Recipe()
    sources = srr_core.find_images(inputs)
    recipe = srr_core.read_recipe(path, *dict.fromkeys(source.parent for source in sources))
    repeat = estimates == "auto" and len(sources) == 1 and made_from(path, sources[0])
    if estimates == "recipe" or repeat:
        return recipe
    if recipe.estimates and estimates == "auto" and not silent:
        say("Noise and blur are estimated afresh; --estimates recipe would reuse the recipe's.")
    return recipe.without_estimates()
