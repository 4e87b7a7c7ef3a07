"""Small files under the names that the manual's examples use."""

from pathlib import Path

import numpy as np
import zarr
from PIL import Image
from scipy import ndimage
from skimage import data

import srr_core


def sharp(number=0):
    return data.camera()[60 + 30 * number :, 180:][:128, :128]


def observed(number=0):
    return srr_core.degrade(sharp(number) * 8.0 + 200, 2, noise=10, rng=number).astype(np.uint16)


def calibrated(path, pixels):
    srr_core.write_image(path, srr_core.ImageFile(pixels, pixel_size=(0.1, 0.1)))


def micrograph(path):
    calibrated(path, observed())


def micrographs(folder):
    folder.mkdir()
    for number in range(2):
        calibrated(folder / f"{number}.tif", observed(number))


def beads(path):
    points = np.zeros((96, 96))
    points[20::28, 20::28] = 20000
    counts = np.random.default_rng(0).poisson(100 + ndimage.gaussian_filter(points, 1.4))
    calibrated(path, counts.astype(np.uint16))


def portrait(path):
    Image.fromarray(data.astronaut()[:256, 96:352]).reduce(4).save(path)


def original(path):
    Image.fromarray(sharp()).save(path)


def coarse(path):
    Image.fromarray(sharp()).reduce(4).save(path)


def originals(folder):
    folder.mkdir()
    for number in range(2):
        Image.fromarray(sharp(number)).save(folder / f"{number}.png")


def portraits(folder):
    face = srr_core.read_grey(data.astronaut()[20:212, 130:322]).astype(np.uint8)
    annotated(folder, face, [[81, 74], [83, 117], [107, 94], [124, 73], [126, 113], [155, 92]])


def objects(folder):
    annotated(folder, sharp(), [[25, 30], [22, 95], [64, 60], [100, 100], [95, 28]])


def annotated(folder, picture, points):
    """Write shifted and stretched copies of one picture, each with its landmarks."""
    folder.mkdir()
    for number, moves in enumerate(np.random.default_rng(0).normal(size=(8, 2, 2))):
        zoom, shift = 1 + 0.03 * moves[0], 2 * moves[1]
        moved = ndimage.affine_transform(picture, np.diag(1 / zoom), -shift / zoom, mode="nearest")
        Image.fromarray(moved).save(folder / f"{number}.png")
        rows = "".join(f"{col + 1} {row + 1}\n" for row, col in points * zoom + shift)
        (folder / f"{number}.pts").write_text(
            f"version: 1\nn_points: {len(points)}\n{{\n{rows}}}\n"
        )


def burst(path):
    scenes = [np.roll(sharp(), shift, (0, 1)) for shift in np.ndindex(2, 2)]
    frames = [srr_core.degrade(scene, 2, noise=2, rng=k) for k, scene in enumerate(scenes)]
    srr_core.write_image(path, srr_core.ImageFile(np.float32(frames), "TYX"))


def store(path):
    zarr.save_array(path, observed())


MAKERS = {
    micrograph: ["cells.tif", "other.tif", "slide.ome.tif", "field.fits"],
    micrographs: ["control", "treated"],
    beads: ["beads.tif"],
    portrait: ["photo.jpg", "photo.png", "coarse.png"],
    original: ["truth.png", "other_view.jpg", "view.tif"],
    coarse: ["coarse.tif", "wing.png"],
    originals: ["sharp_images"],
    portraits: ["PORTRAITS"],
    objects: ["WINGS"],
    burst: ["burst.tif"],
    store: ["big.ome.zarr"],
}


def provide(words):
    """Make, in the working folder, each input that `words` name and that is not there yet."""
    for make, names in MAKERS.items():
        for name in names:
            if name in words and not Path(name).exists():
                make(Path(name))
