"""`srr trial`: compare methods on a simulated observation."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import srr_core
from srr_core.cli import options
from srr_core.cli.terminal import progress_bar, say
from srr_core.errors import SrrError


def trial(
    source: Annotated[Path, Argument(help="A sharp image of one plane.")],
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="FILE", help="The figure. The table goes beside it."),
    ] = Path("trial.png"),
    preset: Annotated[
        str | None,
        Option(metavar="NAME", help="A published protocol, on the grey image, such as thesis."),
    ] = None,
    priors: Annotated[
        list[str] | None,
        Option(
            "--prior",
            metavar="'NAME KEY=VALUE...'",
            help="A prior and its settings. Repeat it for more.  [default: the preset's, or auto]",
        ),
    ] = None,
    scale: Annotated[str | None, Option(metavar="N", help="From 1 to 8.  [default: 2]")] = None,
    degradation: options.Degradation = None,
    noise: Annotated[
        float | None, Option(metavar="SD", help="In the image's units.  [default: 0]")
    ] = None,
    settings: options.Settings = None,
    blind: Annotated[
        bool, Option("--blind", help="Have the methods estimate the noise and the blur.")
    ] = False,
    seed: Annotated[int, Option(min=0, help="Seeds the noise.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Degrade a sharp image, restore it in several ways, and write a figure and a table."""
    from srr_core.evaluation import experiment
    from srr_core.io.writing import Guard, as_csv, check_free, write_text

    protocol: dict[str, Any] = {"scale": 2, "noise": 0, "prior": ["auto"]} | _preset(preset)
    chosen = protocol["prior"] = [_prior(text) for text in priors] if priors else protocol["prior"]
    camera = srr_core.Recipe(**protocol).changed(
        scale=options.numbers(scale, "--scale"), degradation=degradation, noise=noise
    )
    camera = options.with_settings(camera, settings, ("degradation", "noise")).checked()
    outputs = [output, output.with_suffix(".csv")]
    if output.suffix.lower() not in (".png", ".tif", ".tiff"):
        raise SrrError(f"cannot write {output.name}; end the name in .png or .tif")
    Guard([source, *camera.files()]).check(outputs)
    for path in outputs:
        check_free(path, overwrite)
    sharp = srr_core.read_image(source)
    with progress_bar() as show:
        trials = experiment.run_experiment(
            experiment.in_grey(sharp) if preset else sharp, camera, chosen,
            seed=seed, blind=blind, progress=lambda step: show(step.done / step.total, step.note),
        )  # fmt: skip
    rows = experiment.table(trials)
    for name, *figures in rows:
        say("".join(f"{figure:>10}" for figure in figures) + f"  {name}")
    for made in trials:
        for notice in made.notices:
            say(f"  note on {made.name}: {notice}")
    picture = srr_core.ImageFile(experiment.figure(trials), "YXS")
    srr_core.write_image(output, picture, overwrite=overwrite)
    write_text(outputs[1], as_csv(rows), overwrite=overwrite)
    say(f"Wrote {output} and {outputs[1]}")


def _preset(name: str | None) -> dict[str, Any]:
    presets = srr_core.registry().presets
    if name is not None and name not in presets:
        raise SrrError(f"there is no preset {name!r}; choose from {', '.join(presets)}")
    return dict(presets[name]) if name else {}


def _prior(text: str) -> Any:
    """Read "NAME KEY=VALUE KEY=VALUE". A value may hold spaces, as a file's name does."""
    name, *settings = re.split(r"\s+(?=[\w.]+=)", text.strip())
    recipe = srr_core.Recipe(prior=name)
    return options.with_settings(recipe, [f"prior.{setting}" for setting in settings]).prior
