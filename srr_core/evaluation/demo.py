"""A first result, from a sample that comes with scikit-image."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from srr_core.api import super_resolve
from srr_core.evaluation.compare import Scores, score, side_by_side
from srr_core.evaluation.simulation import degrade
from srr_core.io.image_file import ImageFile
from srr_core.io.reading import stamp_of
from srr_core.io.writing import check_free, write_image
from srr_core.pipeline.result import Progress

_STAMP = "demo"
_SCALE, _BLUR, _NOISE = 2, 0.5, 2


def write_demo(path: Path, overwrite: bool, progress: Progress) -> dict[str, Scores]:
    """Degrade a photograph, restore it with nothing but the scale, and write the comparison.

    An earlier demo's picture is replaced; any other file only with `overwrite`.
    """
    overwrite = overwrite or stamp_of(path) == _STAMP
    check_free(path, overwrite)
    truth = data.camera()[60:380, 150:470]
    camera = {"name": "camera", "blur": _BLUR}
    observed = degrade(truth, _SCALE, degradation=camera, noise=_NOISE, rng=0)
    bicubic = Image.fromarray(observed).resize(truth.shape, Image.Resampling.BICUBIC)
    enlarged = {
        "bicubic": np.asarray(bicubic),
        "super-resolved": super_resolve(observed, _SCALE, progress=progress).image,
    }
    scores = {name: score(truth, image) for name, image in enlarged.items()}
    pixels = observed.repeat(_SCALE, 0).repeat(_SCALE, 1)
    panels = {
        "observation": pixels.clip(0, 255).round().astype(np.uint8),
        **{f"{name}, {scores[name].psnr:.1f} dB": image for name, image in enlarged.items()},
        "original": truth,
    }
    write_image(path, ImageFile(side_by_side(panels), "YXS", stamp=_STAMP), overwrite=overwrite)
    return scores
