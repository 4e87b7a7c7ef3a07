"""The images from which the shipped models learn."""

from pathlib import Path

import numpy as np
from PIL import Image as Pillow

from srr_core import Array, Example, as_image, find_images, read_image

_PLANES = 3  # of each stack


def grey_examples(photos: Path, micrographs: Path) -> list[Example]:
    """Return the photographs, and a few planes of each micrograph, halved to lessen their noise."""
    examples = [Example(path.name, read_image(path).pixels) for path in find_images([photos])]
    for path in find_images([micrographs]):
        pixels = read_image(path).pixels
        planes = pixels.reshape(-1, *pixels.shape[-2:])
        for index in np.unique(np.linspace(0, len(planes) - 1, _PLANES).astype(int)):
            plane = Pillow.fromarray(as_image(planes[index]))
            halved = plane.resize((plane.width // 2, plane.height // 2), Pillow.Resampling.LANCZOS)
            examples.append(Example(f"{path.name}, plane {index}", np.asarray(halved)))
    return examples


def colour_images(folder: Path) -> tuple[list[Array], list[Array]]:
    """Return RGB photographs to learn from, and every twelfth to validate on."""
    images = [as_image(Pillow.open(path).convert("RGB")) for path in sorted(folder.iterdir())]
    return [image for k, image in enumerate(images) if k % 12 != 5], images[5::12]
