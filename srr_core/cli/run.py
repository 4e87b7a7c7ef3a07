"""`srr run`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import srr_core
from srr_core.cli import options
from srr_core.cli.terminal import progress_bar, say, warn
from srr_core.errors import SrrError

_SHARING = ("auto", "shared", "separate", "recipe")


def _flag(name: str, text: str) -> Any:
    return Option(name, help=text, show_default=False)


def _value(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


def run(
    inputs: Annotated[
        list[str], Argument(help="Files, folders or patterns: PNG, JPEG, TIFF, zarr.")
    ],
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="A folder, or for one input a file.")
    ],
    scale: Annotated[str | None, _value("N", "From 1 to 8, or DOWNxACROSS such as 4x2.")] = None,
    prior: Annotated[
        list[str] | None, _value("NAME", "Repeat it to add priors.  [default: gcrf]")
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
    mask: Annotated[Path | None, _value("FILE", "An image that is 0 at pixels to ignore.")] = None,
    pixel_size: Annotated[
        str | None, _value("UM", "In micrometres.  [default: the file's]")
    ] = None,
    saturation: Annotated[
        float | None, _value("VALUE", "Where the camera clips.  [default: the file's]")
    ] = None,
    estimates: Annotated[
        str,
        _value(
            "HOW",
            "Noise and blur: shared by all files, separate for each, or those in the recipe. "
            "With auto, calibrated files of one size, type and pixel size share them.  "
            "[default: auto]",
        ),
    ] = "auto",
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
    saved = _saved_recipe(recipe, inputs, estimates)
    chosen = saved.without_estimates().changed(
        scale=options.one_or_two(scale, "--scale"),
        prior=prior[0] if prior and len(prior) == 1 else prior or None,
        degradation=degradation,
        solver=solver,
        noise=options.number_or_text(noise),
        reference=reference or None,
        mask=mask,
        nonnegative=nonnegative,
        remove_hot_pixels=remove_hot_pixels,
        uncertainty=uncertainty,
    )
    chosen = options.with_settings(chosen, settings)
    if chosen.scale is None:
        raise SrrError("give --scale, from 1 to 8")
    # The saved estimates hold only if no choice that they depend on has changed in the end.
    chosen = saved.changed(**{k: v for k, v in vars(chosen).items() if k != "estimates"})
    if estimates == "recipe" and not chosen.estimates:
        raise SrrError(
            "--estimates recipe needs a --recipe that has estimates, "
            "and the same scale, degradation, noise and mask"
        )
    with progress_bar() as show:

        def progress(step: "srr_core.BatchStep") -> None:
            show(step.done / step.total, step.note or (step.source.name if step.source else ""))
            if step.outcome:
                _tell(step.outcome)

        outcomes = srr_core.run_files(
            inputs,
            output,
            recipe=chosen,
            estimates="auto" if estimates == "recipe" else estimates,  # type: ignore[arg-type]
            pixel_size=options.one_or_two(pixel_size, "--pixel-size"),
            saturation=saturation,
            labels=labels,
            dtype=dtype,
            residual=residual,
            extras=extras,
            overwrite=overwrite,
            tile="auto" if tile is None else tile,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    recipes = [outcome.recipe for outcome in outcomes if outcome.recipe]
    if save_recipe and recipes:
        alike = all(other.estimates == recipes[0].estimates for other in recipes)
        common = recipes[0] if alike else recipes[0].without_estimates()
        srr_core.write_recipe(save_recipe, common.checked(), overwrite=overwrite)
    counts = Counter(outcome.status for outcome in outcomes)
    if len(outcomes) > 1 or counts["skipped"]:
        written, skipped, failed = (counts[key] for key in ("written", "skipped", "failed"))
        say(f"{written} written, {skipped} done before, {failed} failed")
    if counts["failed"]:
        raise typer.Exit(1)


def _saved_recipe(path: Path | None, inputs: list[str], estimates: str) -> "srr_core.Recipe":
    """Read the recipe. Its estimates would mislead on another image, so they stay on request."""
    from srr_core.io.provenance import made_from

    if path is None:
        return srr_core.Recipe()
    sources = srr_core.find_images(inputs)
    recipe = srr_core.read_recipe(path, *dict.fromkeys(source.parent for source in sources))
    repeat = estimates == "auto" and len(sources) == 1 and made_from(path, sources[0])
    if estimates == "recipe" or repeat:
        return recipe
    if recipe.estimates and estimates == "auto":
        say("Noise and blur are estimated afresh; --estimates recipe would reuse the recipe's.")
    return recipe.without_estimates()


def _tell(outcome: "srr_core.Outcome") -> None:
    if outcome.error:
        warn(f"error: {outcome.error}")
    if outcome.status != "written" or outcome.recipe is None:
        return
    lines = [f"{outcome.source} -> {', '.join(map(str, outcome.files))}"]
    estimates = outcome.recipe.estimates
    for number, estimate in enumerate(estimates):
        name = outcome.channel_names[number] if outcome.channel_names else f"channel {number + 1}"
        label = f"{name}: " if len(estimates) > 1 else ""
        lines.append(f"  {label}{_described(estimate)}{' (shared)' * outcome.shared}")
    say("\n".join([*lines, *(f"  note: {notice}" for notice in outcome.notices)]))


def _described(estimate: Any) -> str:
    noise = estimate.noise
    text = f"noise {estimate.unit:.3g}"
    if noise.gain:
        text += f" at {estimate.level:.5g}"
        text += f" (gain {noise.gain:.3g}, read {noise.read:.3g}, offset {noise.offset:.5g})"
    return ", ".join([text, *(f"{key} {_short(v)}" for key, v in estimate.degradation.items())])


def _short(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " x ".join(map(_short, value))
    if getattr(value, "ndim", 0):
        return f"of shape {value.shape}"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
