"""Finding the planes whose noise is not their channel's, as after a change of exposure or gain."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from srr_core.model.grid import Grid
from srr_core.pipeline.axes import Index
from srr_core.pipeline.image import InputImage
from srr_core.pipeline.sampling import evenly, roughness

_STEP = 1.6  # the ratio of roughness between groups of planes
_SIDE = 96  # of the patch that is examined
_EXAMINED = 256  # planes of an array in memory
_EXAMINED_LAZILY = 8


def alike_planes(image: InputImage, planes: Sequence[Index]) -> list[list[Index]]:
    """Group a channel's planes by a quick measure of their noise.

    In a long series, a plane that was not examined goes with the nearest that was.
    """
    most = _EXAMINED if isinstance(image.pixels, np.ndarray) else _EXAMINED_LAZILY
    examined = evenly(planes, most)
    if len(examined) < 2 or len(image.shape) > 2:
        return [list(planes)]
    middle = Grid.of(image.shape, 1).middle(_SIDE, _SIDE).spans
    patches = image.read_all((index, *middle) for index in examined)
    levels = np.log([roughness([patch]) for patch in patches])
    steps = np.round((levels - np.quantile(levels, 0.5, method="lower")) / np.log(_STEP))
    groups = defaultdict(list)
    for number, plane in enumerate(planes):
        groups[steps[round(number * (len(examined) - 1) / (len(planes) - 1))]].append(plane)
    return list(groups.values())
