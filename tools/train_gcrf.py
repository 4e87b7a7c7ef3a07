"""Train the default model further, as its card describes. It needs the extra `train`.

    python tools/train_gcrf.py PHOTOS MICROGRAPHS OUTPUT.npz --start MODEL.npz --minutes 80

Unlike `srr train`, it goes on from a model at a high rate, with all the augmentation.
"""

import argparse
from pathlib import Path

import torch
from training_data import grey_examples

from srr_core import Lesson
from srr_plugins.priors.gcrf.training import fit_regressor, load


def main() -> None:
    """Train, and print the validation scores as they come."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("photos", "micrographs", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--start", default="default")
    parser.add_argument("--minutes", type=float, default=80)
    parser.add_argument("--rate", type=float, default=6e-4)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    examples = grey_examples(options.photos, options.micrographs)
    lesson = Lesson(examples, options.output, options.minutes)
    steps = fit_regressor(load(options.start), lesson, options.rate, zoom=True)
    for number, step in enumerate(steps):
        if step.figures:
            print(f"step {number}, {step.done:.0%}", step.figures, flush=True)


if __name__ == "__main__":
    main()
