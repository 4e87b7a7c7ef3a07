"""Train the prior `volume` on generated specimens and a folder of z-stacks, as it was shipped."""

import argparse
from pathlib import Path

import numpy as np
import torch

import srr_core
from srr_core import Example, Lesson
from srr_plugins.priors.volume.training import train


def examples(folder: Path) -> list[Example]:
    """Return each channel of each TIFF stack in `folder`."""
    found = []
    for path in sorted(folder.glob("*.tif")):
        image = srr_core.read_image(path)
        pixels = np.asarray(image.pixels)
        axis = image.channel_axis
        if axis is None and pixels.ndim == 4:
            axis = int(np.argmin(pixels.shape))
        stacks = [pixels] if axis is None else np.unstack(pixels, axis=axis)
        found += [Example(f"{path.name} {k}", stack) for k, stack in enumerate(stacks)]
    return found


def main() -> None:
    """Train, and print each validation. A stopped run resumes from its checkpoint."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stacks", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("volume.npz"))
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--tune", action="store_true", help="start from the shipped model")
    parser.add_argument("--rate", type=float, default=0, help="in place of the usual one")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    stacks = examples(given.stacks)
    lesson = Lesson(stacks, given.output, given.minutes, fresh=not given.tune, seed=given.seed)
    for step in train("default", lesson, given.rate):
        if step.figures:
            print(f"{step.done:.0%}", dict(step.figures), flush=True)


if __name__ == "__main__":
    main()
