"""The small commands: `srr demo`, `degrade`, `compare` and `psf`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import srr_core
from srr_core.cli import options
from srr_core.cli.terminal import progress_bar, say
from srr_core.errors import SrrError


def demo(
    output: options.Output = Path("srr-demo.png"), overwrite: options.Overwrite = False
) -> None:
    """Run on a sample, and write a before-and-after picture."""
    from srr_core.evaluation.demo import write_demo

    with progress_bar() as show:
        scores = write_demo(output, overwrite, lambda s: show(s.done / s.total, s.note))
    for name, scored in scores.items():
        say(f"{name}: {scored.psnr:.2f} dB, SSIM {scored.ssim:.3f}")
    say(f"Wrote {output}")


def degrade(
    source: Annotated[Path, Argument(help="A sharp image.")],
    output: options.Output,
    scale: Annotated[str, Option(metavar="N", help="From 1 to 8, or YxX.")],
    degradation: options.Degradation = None,
    noise: Annotated[
        str, Option(metavar="SD", help="In the image's units, or a map's file.")
    ] = "0",
    settings: options.Settings = None,
    seed: Annotated[int, Option(min=0, help="Seeds the noise.")] = 0,
    dtype: options.Dtype = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate an observation: blur, coarser pixels, noise."""
    from srr_core.io.casting import DTYPES
    from srr_core.recipe.choices import check
    from srr_core.recipe.files import files_of

    recipe = srr_core.Recipe(options.numbers(scale, "--scale"))
    recipe = recipe.changed(degradation=degradation, noise=options.number_or_text(noise))
    recipe = options.with_settings(recipe, settings, ("degradation", "noise")).checked()
    check(dtype, "dtype", "choice", choices=DTYPES, optional=True)
    _check_output(output, overwrite, [source, *files_of(recipe)])
    image = srr_core.read_image(source)
    pixels = srr_core.degrade(
        image.pixels,
        recipe.scale,
        degradation=recipe.degradation,
        noise=recipe.noise,
        rng=seed,
        color=image.color,
        pixel_size=image.pixel_size,
    )
    coarse = image.resampled(pixels, [1 / factor for factor in recipe.scale])
    coarse = replace(coarse, labels=False).converted(dtype or image.pixels.dtype)
    _write(output, coarse, overwrite)
    say("\n".join([f"{source} -> {output}", *(f"  note: {notice}" for notice in coarse.notices)]))


def compare(
    truth: Annotated[Path, Argument(help="The sharp original.")],
    images: Annotated[list[Path], Argument(help="Results to score against it.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A side-by-side picture.")
    ] = None,
    border: Annotated[int, Option(help="Pixels to leave out at each edge.")] = 0,
    peak: Annotated[
        float | None,
        Option(help="The range of values.  [default: 255 for 8 bits, else the truth's]"),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Print PSNR, SSIM and RMSE against a known truth."""
    from srr_core.evaluation.compare import common_part
    from srr_core.io.reading import naming

    if output:
        _check_output(output, overwrite, [truth, *images])
    original = srr_core.read_image(truth)
    pictures = [srr_core.read_image(path) for path in images]
    for path, picture in zip(images, pictures, strict=True):
        with naming(path):
            original = common_part(original, picture)
    panels = {f"{truth.name} (truth)": original.pixels}
    say(f"{'PSNR, dB':>8}  {'SSIM':>6}  {'RMSE':>9}  image")
    for number, (path, picture) in enumerate(zip(images, pictures, strict=True), 1):
        pixels = common_part(picture, original).pixels
        found = srr_core.score(
            original.pixels, pixels, color=original.color, peak=peak, border=border
        )
        say(f"{found.psnr:8.2f}  {found.ssim:6.4f}  {found.rmse:9.4g}  {path}")
        panels[f"{number}. {path.name}: {found.psnr:.2f} dB"] = pixels
    say("Over {1} x {0} pixels, with a peak of {2:g}.".format(*original.plane_shape, found.peak))
    if output:
        shown = srr_core.side_by_side(panels, color=original.color)
        _write(output, srr_core.ImageFile(shown, "YXS"), overwrite)
        say(f"Wrote {output}")


def psf(
    beads: Annotated[Path, Argument(help="An image or a z-stack of beads.")],
    output: options.Output,
    channel: Annotated[
        int | None, Option(help="Which channel, from 1, if there are several.")
    ] = None,
    radius: Annotated[
        int | None, Option(help="In pixels.  [default: from the beads' width]")
    ] = None,
    volume: Annotated[
        bool | None,
        Option(
            "--volume/--plane",
            help="Measure in 3-D, or in the sharpest plane.  [default: 3-D if there is an axis Z]",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure a PSF from beads, for --degradation kernel."""
    from srr_core.io.reading import luma, naming

    _check_output(output, overwrite, [beads])
    image = srr_core.read_image(beads)
    pixels, axis = luma(image.pixels) if image.color else image.pixels, image.channel_axis
    count = 1 if axis is None else pixels.shape[axis]
    if (channel is None and count > 1) or channel not in (None, *range(1, count + 1)):
        raise SrrError(f"{beads} has {count} channel(s); give a --channel from 1 to {count}")
    if axis is not None:
        pixels = pixels.take((channel or 1) - 1, axis)
    stack = pixels.reshape(-1, *image.plane_shape)
    volume = image.sizes.get("Z", 0) == len(stack) > 1 if volume is None else volume
    if volume and len(stack) not in image.sizes.values() and len(stack) > 1:
        raise SrrError(f"{beads} holds several stacks; give one, or say --plane")
    with naming(beads):
        measured = srr_core.measure_psf(
            stack, radius=radius, saturation=image.saturation, volume=volume
        )
    made = srr_core.ImageFile(measured, "ZYX"[-measured.ndim :], image.pixel_size)
    _write(output, replace(made, z_step=image.z_step if volume else None), overwrite)
    grid = "" if image.pixel_size else " --set degradation.grid=input"
    say(f"Wrote {output}, of {' x '.join(map(str, measured.shape))} pixels. To use it:")
    say(f"  --degradation kernel --set {shlex.quote(f'degradation.psf={output}')}{grid}")


def _check_output(output: Path, overwrite: bool, inputs: list[Path]) -> None:
    from srr_core.io.writing import Guard, check_free

    Guard(inputs).check([output])
    check_free(output, overwrite, only_ours=True)


def _write(output: Path, image: srr_core.ImageFile, overwrite: bool) -> None:
    """Write an image with a stamp, by which --overwrite knows it for this program's."""
    srr_core.write_image(output, replace(image, stamp="srr"), overwrite=overwrite)
