"""Compare fusion with one frame, shift-and-add and drizzle, on simulated bursts.

    python benchmarks/frames.py IMAGES

The two rivals are told the true motion. Drizzle gets the best of several drop sizes for each image,
and both are also scored after the best of several Wiener filters. Times are CPU seconds.
"""

import argparse
import time
from collections import defaultdict

import numpy as np
from scipy import ndimage
from skimage import restoration

import srr_core

SIDE = 252
BURSTS = (2, 8, 5), (3, 16, 2.55)  # scale, frames, noise


def burst(truth, scale, count, noise, rng):
    """Return frames that are shifted and turned a little, and where their pixels lie in `truth`."""
    middle, side = (SIDE - 1) / 2 * (1 + 1j), SIDE // scale
    rows, cols = np.indices(truth.shape)
    frames, places = [], []
    for k in range(count):
        turn, shift = np.radians(rng.uniform(-0.5, 0.5)), complex(*rng.uniform(-2, 2, 2)) * scale
        at = (rows + 1j * cols - middle) * np.exp(1j * turn * (k > 0)) + middle + shift * (k > 0)
        moved = ndimage.map_coordinates(truth, [at.real, at.imag], order=5, mode="reflect")
        frames.append(moved.reshape(side, scale, side, scale).mean((1, 3)))
        places.append(at.reshape(side, scale, side, scale).mean((1, 3)))
    return rng.normal(frames, noise), np.array(places)


def drizzle(frames, places, drop):
    """Spread each pixel over a square of `drop` output pixels, by its overlap with each."""
    sums, offsets = np.zeros((2, SIDE**2)), range(-int(drop / 2 + 1), int(drop / 2 + 1) + 1)

    def overlaps(centres):
        for offset in offsets:
            pixel = np.rint(centres).astype(int) + offset
            share = ((drop + 1) / 2 - np.abs(pixel - centres)).clip(0, min(drop, 1))
            yield pixel.clip(0, SIDE - 1), share

    for row, tall in overlaps(places.real.ravel()):
        for col, wide in overlaps(places.imag.ravel()):
            for total, values in zip(sums, (frames.ravel(), 1), strict=True):
                total += np.bincount(row * SIDE + col, tall * wide * values, SIDE**2)
    values, weights = sums.reshape(2, SIDE, SIDE)
    # Pixels that no drop reached take the mean of their neighbours.
    near_values, near_weights = (ndimage.gaussian_filter(x, 0.8) for x in (values, weights))
    return np.where(weights > 0, values, near_values) / np.where(
        weights > 0, weights, near_weights + 1e-30
    )


def deblurred(image, scale, drop):
    """Yield Wiener's filter for the pixel and the drop, at several strengths."""
    line = np.exp(-0.5 * np.arange(-5, 6) ** 2 / ((scale**2 + drop**2) / 12))
    psf = np.outer(line, line) / line.sum() ** 2
    for balance in (0.001, 0.003, 0.01, 0.03, 0.1):
        yield restoration.wiener(image, psf, balance, clip=False)


def scores(truth, scale, count, noise, rng):
    """Yield each method's name and its PSNR."""

    def psnr(image):
        return 10 * np.log10(255**2 / np.mean((image - truth)[12:-12, 12:-12] ** 2))

    frames, places = burst(truth, scale, count, noise, rng)
    known = {"degradation": {"name": "camera", "blur": 0}, "noise": noise}
    for name, image, options in (
        ("One frame", frames[0], known),
        ("Fused", frames, known | {"fuse": "all"}),
        ("Fused, told nothing", frames, {"fuse": "all"}),
    ):
        start = time.process_time()
        yield name, psnr(srr_core.super_resolve(image, scale, workers=1, **options).image)
        yield f"{name}, CPU s", time.process_time() - start
    # Shift-and-add puts each pixel into the nearest output pixel, which is a drop of no size.
    for name, drops in (("Shift-and-add", [1e-3]), ("Drizzle", [0.5, 1, 1.5, 2])):
        images = {drop: drizzle(frames, places, drop) for drop in drops}
        yield name, max(map(psnr, images.values()))
        sharp = (x for drop, image in images.items() for x in deblurred(image, scale, drop))
        yield f"{name}, then Wiener", max(map(psnr, sharp))


def main():
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--step", type=int, default=2, help="take every so many images")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    table = defaultdict(lambda: defaultdict(list))
    for path in srr_core.find_images(options.images)[:: options.step]:
        image = srr_core.read_grey(path).astype(float)
        top, left = ((side - SIDE) // 2 for side in image.shape)
        for setting in BURSTS:
            for name, value in scores(image[top:, left:][:SIDE, :SIDE], *setting, rng):
                table[name][setting].append(value)
    print("Method", *(f"x{s}, {n} frames, noise {noise}" for s, n, noise in BURSTS), sep=" | ")
    for name, columns in table.items():
        print(name, *(f"{np.mean(values):.2f}" for values in columns.values()), sep=" | ")


if __name__ == "__main__":
    main()
