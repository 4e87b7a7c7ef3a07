"""A PSF that the user gives, as an array or a file."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

import srr_core
from srr_core import (
    Align,
    Array,
    Degradation,
    Grid,
    ImageFile,
    Operator,
    Picture,
    Sample,
    SrrError,
    parameter,
)
from srr_plugins.degradations.convolution import (
    LOBES,
    MAX_SIDE,
    lanczos,
    measured_operator,
    psf_operator,
    psf_reach,
    trimmed,
)
from srr_plugins.degradations.volume import MAX_RADII, z_step

MAX_NEGATIVE = 0.5  # of the positive light; noise about a background of 0 stays well below it
_SPARE = 2  # rings that are kept past the last whose light shows above the noise


@dataclass(frozen=True)
class Kernel(Degradation):
    """Any point spread function (PSF) of the whole system, given as an image."""

    name = "kernel"
    dimensions = (2, 3)

    psf: Picture = parameter(
        doc="The image of a point, centred on its middle: a plane, or a stack to solve a volume. "
        "It is scaled to sum 1 and convolved."
    )
    grid: Literal["output", "input"] | None = parameter(
        None,
        doc="Whose pixels the PSF is drawn in: a measured one has the input's. "
        "A file that states its pixel size needs none.",
    )
    align: Align = parameter("center", doc="Whether input and output share centres or corners.")
    spacing: tuple[float, ...] | None = parameter(
        None,
        doc="The PSF's pixel size in input pixels, (y, x) or (z, y, x), if it is on neither grid. "
        "By default it comes from the pixel sizes of the PSF's file and of the image.",
        least=1e-3,
        most=100,
    )

    def suits(self, sample: Sample) -> bool:
        """Return whether the PSF has an axis for each of the scale's."""
        return self._source[0].ndim == len(sample.scale)

    def prepare(self, sample: Sample) -> Kernel:
        """Check the PSF, and find its spacing if neither that nor the grid is given."""
        ready = self
        if self.grid is None and self.spacing is None and self._source[1].pixel_size:
            if (spacing := self._stated_spacing(sample)) is None:
                raise SrrError(
                    "The PSF's file states its pixel size, but the image's is unknown. "
                    'Give its pixel size, or set the kernel\'s grid to "input" or "output".'
                )
            ready = replace(self, spacing=spacing)
        ready._fine(sample.scale)
        return ready

    def notices(self, sample: Sample) -> Sequence[str]:
        """Say if the PSF is off its middle, or if its file disagrees with the chosen grid."""
        psf, said = self._fine(sample.scale), []
        if psf.ndim == 3:  # Aberrations move much of the haze to one side, and the focus stays.
            psf = np.maximum(psf - psf.max() / 2, 0)
        centroid = [
            (np.arange(n) - (n - 1) / 2) @ _marginal(psf, axis) for axis, n in enumerate(psf.shape)
        ]
        shift = math.hypot(*np.divide(centroid, sample.scale)) / psf.sum()
        if shift > 1.5:
            said.append(
                f"The PSF's light is centred {shift:.1f} input pixels from its middle, "
                "so the result is shifted by as much."
            )
        if self.grid and sample.pixel_size and (stated := self._stated_spacing(sample)):
            sizes = (z_step(sample) or 1, *sample.pixel_size[-2:])[-psf.ndim :]
            own, used = np.array([stated, self._zoom(sample.scale) / sample.scale]) * sizes
            if not np.allclose(used, own, rtol=0.05, atol=0):
                axis = np.abs(np.log(used / own))[::-1].argmax()
                said.append(
                    f"The PSF's file states pixels of {own[-1 - axis]:.3g} µm, but grid "
                    f'"{self.grid}" makes them {used[-1 - axis]:.3g} µm. '
                    "Give no grid to follow the file."
                )
        if psf.ndim < self._source[0].ndim:
            said.append("The image is solved plane by plane, with the PSF's plane in focus.")
        return said

    def operator(self, grid: Grid) -> Operator:
        """Return convolution with the PSF, then sampling."""
        fine = self._fine(grid.scale)
        if np.allclose(self._zoom(grid.scale), grid.scale, rtol=1e-4):
            return measured_operator(self._stored(grid.ndim), fine, grid)
        return psf_operator(fine, grid)

    def reach(self, scale: tuple[float, ...]) -> tuple[float, ...]:
        """Return half the PSF's size on the output grid."""
        return psf_reach(self._fine(scale), scale)

    @cached_property
    def _source(self) -> tuple[Array, ImageFile]:
        """The checked PSF, and the image that it came from."""
        if not isinstance(self.psf, str | os.PathLike):
            psf = _checked(self.psf)
            return psf, ImageFile.of(psf, color=False)
        image = srr_core.read_image(self.psf)
        if image.color or np.squeeze(image.pixels).ndim <= 2:
            return _checked(srr_core.read_grey(self.psf)), image
        if image.sizes.get("C", 1) > 1:
            raise SrrError("The PSF's file has several channels. Give a file with one.")
        return _checked(np.squeeze(image.pixels)), image

    @cached_property
    def _resampled(self) -> dict[tuple[float, ...], Array]:
        return {}

    def _stated_spacing(self, sample: Sample) -> tuple[float, ...] | None:
        """Return the PSF's pixel size over the image's. Unknown z steps are taken to be equal."""
        image, step = self._source[1], z_step(sample)
        if not (image.pixel_size and sample.pixel_size):
            return None
        lateral = np.divide(image.pixel_size, sample.pixel_size[-2:]).tolist()
        return (image.z_step / step if image.z_step and step else 1.0, *lateral)[
            -len(sample.scale) :
        ]

    def _stored(self, ndim: int) -> Array:
        """Return the PSF as it was given or, of a stack for planes, the plane in focus."""
        psf = self._source[0]
        if psf.ndim < ndim:
            raise SrrError(
                "The PSF is one plane, and a volume needs a stack. Give a 3-D PSF, or solve plane "
                "by plane with a scale of one or two numbers."
            )
        return psf if psf.ndim == ndim else self._in_focus

    @cached_property
    def _in_focus(self) -> Array:
        return trimmed(_checked(max(self._source[0], key=np.max)), 2e-3)

    def _zoom(self, scale: tuple[float, ...]) -> Array:
        """Return the PSF's pixel size in output pixels."""
        axes = self._stored(len(scale)).ndim
        if self.grid is None and self.spacing is None:
            raise SrrError(
                'Say whose pixels the PSF is drawn in: set the kernel\'s grid to "input" '
                '(as for a measured PSF) or "output".'
            )
        if self.grid and self.spacing:
            raise SrrError("Give the kernel a grid or a spacing, not both.")
        if np.size(self.spacing or 1) not in (1, axes):
            raise SrrError(f"The PSF has {axes} axes, so give its spacing as {axes} numbers.")
        return np.ones(axes) if self.grid == "output" else np.multiply(self.spacing or 1, scale)

    def _fine(self, scale: tuple[float, ...]) -> Array:
        """Return the PSF on the output grid, with sum 1."""
        if scale not in self._resampled:
            psf, zoom = self._stored(len(scale)), self._zoom(scale)
            if psf.ndim == 3:
                rims = (psf.shape - 2 * np.multiply(MAX_RADII, scale) / zoom).clip(0) // 2
                psf = psf[tuple(slice(int(rim), -int(rim) or None) for rim in rims)]
            side = max(zoom * psf.shape)
            if side > MAX_SIDE:
                raise SrrError(
                    f"The PSF spans {side:.0f} output pixels, and the limit is {MAX_SIDE}. "
                    "Crop it about its middle, or check its pixel size."
                )
            for factor in zoom:
                psf = np.tensordot(psf, _resampler(len(psf), factor), (0, 1))
            self._resampled[scale] = trimmed(psf, 2e-3) if psf.ndim == 3 else psf
        return self._resampled[scale]


def _checked(values: Array) -> Array:
    """Return a PSF with sum 1 and no rim of zeros or mere noise, or say what is wrong with it."""
    psf = np.asarray(values)
    if psf.dtype.kind not in "biuf" or psf.ndim not in (2, 3) or not psf.size:
        raise SrrError(
            f"The PSF must be a plane or a stack of real numbers, not {psf.dtype} of shape "
            f"{psf.shape}."
        )
    if psf.ndim == 3 and psf.shape[-1] in (3, 4) and min(psf.shape[:2]) > 4:
        raise SrrError("The PSF's last axis looks like colour. Give it in grey.")
    psf = psf.astype(float)
    if not np.isfinite(psf).all():
        raise SrrError(
            "The PSF holds NaN or infinity. Replace those pixels, by 0 if they are dark."
        )
    if -psf[psf < 0].sum() >= MAX_NEGATIVE * psf[psf > 0].sum():
        raise SrrError(
            "The PSF holds no light, or too many negative values. "
            "Crop it closer, or subtract less background."
        )
    if min(psf.shape[-2:]) >= 7:
        rim = np.concatenate([psf[..., 0, :], psf[..., -1, :], psf[..., 0], psf[..., -1]], -1)
        dark, level, bright = np.percentile(rim, (25, 50, 75))
        if bright < 1.3 * dark and psf.max() > 2 * level > 0.5 * psf.mean():
            raise SrrError(
                f"The PSF lies on a background of about {level:.3g}, which would count as blur. "
                "Subtract it, or measure the PSF with `srr psf`."
            )
        first, middle = psf[(0,) * (psf.ndim - 2)], psf[tuple(n // 2 for n in psf.shape)]
        if first[0, 0] == psf.max() and min(first[-1, 0], first[0, -1]) > 100 * abs(middle):
            raise SrrError(
                "The PSF is split over its corners. Centre it, as numpy's fftshift does."
            )
        if psf.ndim == 2 and np.mean(rim < 0) > 0.25:
            psf = _above_noise(psf, math.sqrt(np.mean(rim**2)))
    return trimmed(np.pad(psf, [_centring(_marginal(psf**2, axis)) for axis in range(psf.ndim)]))


def _marginal(psf: Array, axis: int) -> Array:
    return np.asarray(np.moveaxis(psf, axis, 0).reshape(psf.shape[axis], -1).sum(1))


def _centring(line: Array) -> tuple[int, int]:
    """Return the padding that puts the centre of a line of even length on its middle.

    FFT tools centre such a PSF on the pixel after its middle, and some on the one before.
    """
    if len(line) % 2 or len(line) < 8 or max(line[0], line[-1]) > 0.01 * line.max():
        return 0, 0
    before, after = line[len(line) // 2 - 1 :][:2]
    if line.max() == max(before, after) > 2 * min(before, after):  # A sharp peak leaves no doubt.
        return (0, 1) if after > before else (1, 0)

    def asymmetry(padding: tuple[int, int]) -> float:
        padded = np.pad(line, padding)
        return float(np.abs(padded - padded[::-1]).sum()) * (3 if any(padding) else 1)

    return min([(0, 0), (0, 1), (1, 0)], key=asymmetry)


def _above_noise(psf: Array, sd: float) -> Array:
    """Crop the outer rings of pixels, as long as neither one nor all hold more than noise would.

    They would only add their noise to the model, and their width to the margin of every tile.
    """
    y, x = (np.minimum(np.arange(side), np.arange(side)[::-1]) for side in psf.shape)
    depth = np.minimum.outer(y, x).ravel()
    counts, light = np.bincount(depth), np.bincount(depth, psf.ravel() / sd)
    lit = (
        (np.bincount(depth, np.abs(psf.ravel()) > 5 * sd) > 0)
        | (light > 3.5 * np.sqrt(counts))
        | (np.cumsum(light) > 3 * np.sqrt(np.cumsum(counts)))
    )
    rim = max(int(lit.argmax()) - _SPARE, 0)
    return psf[rim : psf.shape[0] - rim, rim : psf.shape[1] - rim]


def _resampler(size: int, zoom: float) -> Array:
    """Return the matrix that resamples a line in pixels `zoom` times smaller, about its middle."""
    if math.isclose(zoom, 1, rel_tol=1e-4):
        return np.eye(size)
    width = max(zoom, 1)
    old = (np.arange(size) - (size - 1) / 2) * zoom
    radius = math.floor(old[-1] + LOBES * width)
    taps = lanczos((np.arange(-radius, radius + 1)[:, None] - old) / width)
    return np.asarray(taps / taps.sum(0))
