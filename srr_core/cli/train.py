"""`srr train`."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import srr_core
from srr_core.cli.options import Settings, with_settings
from srr_core.cli.terminal import progress_bar, say


def train(
    name: Annotated[str, Argument(help="The prior to train, such as gcrf or face.")],
    folders: Annotated[list[str], Argument(help="Folders, files or patterns of sharp images.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    minutes: Annotated[float, Option(help="The time budget, over all stretches.")] = 10,
    scale: Annotated[float | None, Option(help="Learn this one scale, not all.")] = None,
    degradation: Annotated[str | None, Option(help="Learn this one degradation, not all.")] = None,
    noise: Annotated[float | None, Option(help="Learn this noise, in the images' units.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Start from nothing, not from a model.")] = False,
    seed: Annotated[int, Option(help="Seeds the random choices.")] = 0,
    shrink: Annotated[int, Option(help="Shrink noisy or soft originals by this factor.")] = 1,
    settings: Settings = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a finished model.")] = False,
) -> None:
    """Learn a prior's model from sharp images.

    Ctrl-C saves the model so far, and the same command goes on from there.
    """
    recipe = with_settings(
        srr_core.Recipe().changed(prior=name, degradation=degradation),
        settings,
        ("prior", "degradation"),
    )
    # Setting one of the camera's parameters asks for that camera, too.
    chosen = degradation or recipe.degradation != srr_core.Recipe.degradation
    steps = srr_core.train(
        recipe.prior,
        folders,
        output,
        minutes=minutes,
        scale=scale,
        degradation=recipe.degradation if chosen else None,
        noise=noise,
        fresh=fresh,
        seed=seed,
        shrink=shrink,
        overwrite=overwrite,
    )
    with _stop_request() as stop, contextlib.closing(steps), progress_bar() as show:
        for step in steps:
            show(step.done, "" if step.loss is None else f"loss {step.loss:.4g}")
            if step.figures:
                figures = "; ".join(f"{name}: {value:.2f}" for name, value in step.figures.items())
                say(f"{step.done:4.0%}  {figures}")
            if stop.is_set() and step.done < 1:
                raise typer.Exit(130)
    say(f"{step.verdict}\nWrote {output}".lstrip())


@contextlib.contextmanager
def _stop_request() -> Iterator[threading.Event]:
    """Turn a first Ctrl-C or `kill` into a flag, so that no step is cut in half."""
    stop = threading.Event()

    def request(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
