"""Finds each frame's motion, exposure and noise, once for the whole plane."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from srr_core import Array, DataTerm, Grid, Image, as_image
from srr_plugins.blocks import blocks
from srr_plugins.fusion.consistency import Comparison, Warped, consistency
from srr_plugins.registration import features
from srr_plugins.registration.agreement import checker_noise
from srr_plugins.registration.direct import Registration, Template, pyramid
from srr_plugins.registration.features import Homography
from srr_plugins.registration.flow import Target, pyramid_flow
from srr_plugins.registration.warp import interpolate
from srr_plugins.registration.windows import smooth

MAX_EXCESS = 9
"""By how much the frames may show the noise's variance to be larger than it was estimated."""

_FLOW_STEP = 3  # input pixels between the stored vectors
_MIN_USED = 0.25  # of the detail: a frame that agrees on less is not registered
_CERTAIN = 0.97  # and one that agrees on more need only fit better than it would by chance
_CHANCE, _CLEARLY = 200, 0.05  # the misfit that a warp removes: in pixels' worth, and as a share
_MAX_GAIN = 16  # past which one of the two frames is as good as blank
_LOCAL_MOTION = 0.15  # input pixels, past which the flow is worth finding
_FEATURE_PIXELS = 60_000
_EXPLAINED = 1.0  # local misfit; that of noise alone is 0.53
_SAME_NOISE = 0.066  # a twentieth of the third quartile of a squared standard normal variable
_QUARTILE = 0.1015  # the first, of a squared standard normal variable


@dataclass(frozen=True)
class Motion:
    """How one frame relates to the reference frame."""

    registration: Registration
    flow: Array | None = None
    """What moves a pixel of the reference before the matrix does, at every `_FLOW_STEP`th."""
    difference: tuple[float, float] = (1.0, 1.0)
    """The usual variance of its difference from the reference over that which is expected, in
    single pixels and at lower frequencies."""
    used: float = 0.0
    """The share of the reference's detail on which it agrees."""
    noise: float = 1.0
    """Its noise as measured, over what the channel's noise model says."""
    variance: float = 1.0
    """The mean over the frame of what that model says."""
    repeats: bool = False
    """Whether it shows the reference again, noise and all."""

    @property
    def still(self) -> bool:
        """Whether its pixels are the reference's."""
        return self.registration.model == "none" and self.flow is None

    @property
    def precision(self) -> float:
        """One over its mean variance, at the reference's exposure."""
        return (self.registration.gain / self.noise) ** 2 / self.variance

    def to_frame(self, grid: Grid) -> Image:
        """Return where the reference's pixels lie in the frame."""
        pixels = as_image(np.broadcast_arrays(*np.ix_(*grid.spans)))
        return _projected(self.registration.matrix, pixels + self._flow_at(pixels))

    def to_reference(self, grid: Grid) -> Image:
        """Return where the frame's pixels lie in the reference."""
        pixels = as_image(np.broadcast_arrays(*np.ix_(*grid.spans)))
        moved = _projected(np.linalg.inv(self.registration.matrix), pixels)
        return as_image(moved - self._flow_at(moved - self._flow_at(moved)))

    def exposed(self, frame: DataTerm, offset: bool = True) -> DataTerm:
        """Return a frame's pixels at the reference's exposure. Chroma has no `offset`."""
        gain, level = self.registration.gain, self.registration.offset * offset
        scale = self.noise / gain
        values, weight = (frame.observed - level) / gain, frame.weight / scale**2
        noise = as_image(np.broadcast_to(frame.noise * scale, values.shape))
        return DataTerm(frame.grid, frame.operator, values, weight, noise)

    def _flow_at(self, pixels: Array) -> Array | float:
        if self.flow is None:
            return 0.0
        last = as_image(self.flow.shape[1:])[:, None, None] - 1
        at = np.clip(pixels / _FLOW_STEP, 0, last)
        return np.array([interpolate(part, *at) for part in self.flow])


UNMOVED = Motion(Registration(np.eye(3), model="none"), used=1.0)
"""That of the reference frame itself."""


def _projected(matrix: Array, pixels: Array) -> Image:
    return as_image(Homography(as_image(matrix), 0).places(*pixels))


class Tracker:
    """Registers frames with a reference frame. Many threads may use it at once."""

    def __init__(self, reference: DataTerm) -> None:
        self._reference, self._comparison = reference, Comparison(reference)
        self._template = Template(reference.observed, reference.weight)
        self._slopes = np.array(np.gradient(self._template.levels[0][0])) / reference.noise
        # Blank parts match anything, and one bright edge is soon matched by chance.
        self._detail = (self._slopes**2).sum(0).clip(0, 4) * (reference.weight > 0)
        self.own = _with_noise(UNMOVED, reference)

    def track(self, frame: DataTerm) -> Motion:
        """Return the motion: a shift, a similarity or a homography, and then any local flow."""
        levels = pyramid(frame.observed, frame.weight)
        motion = self._followed(frame, self._template.register(levels, None))
        if motion.used < 2 * _MIN_USED:
            own = features.detect(frame.observed, _FEATURE_PIXELS)
            if start := features.find_homography(self._features, own):
                other = self._followed(frame, self._template.register(levels, start.matrix))
                motion = max(motion, other, key=lambda found: found.used)
        usable = motion.used >= _MIN_USED and 1 / _MAX_GAIN < motion.registration.gain < _MAX_GAIN
        return _with_noise(replace(motion, used=motion.used * usable), frame)

    @cached_property
    def _features(self) -> features.Features:
        return features.detect(self._reference.observed, _FEATURE_PIXELS)

    def _followed(self, frame: DataTerm, registration: Registration) -> Motion:
        """Add local flow to a registration, if that leaves something to explain and does so."""
        rigid = Motion(registration)
        frame = rigid.exposed(frame)
        rigid, warped, before = self._scored(frame, rigid)
        if not rigid.still and not self._improves(warped, frame, rigid.used >= _CERTAIN):
            unmoved = replace(registration, matrix=np.eye(3), model="none")
            rigid, warped, before = self._scored(frame, Motion(unmoved))
        if not self._moves_locally(warped):
            return rigid
        flow = self._flow(warped)
        after = self._scored(frame, replace(rigid, flow=flow))[2]
        # Around a thing that is in only one frame, the flow distorts the rest to make it smaller.
        better = (smooth(before - after, 3) > 0.1) & (smooth(after, 3) < _EXPLAINED)
        better &= smooth(self._detail, 3) > 0.3
        kept = np.clip(3 * smooth(better, 3) - 0.5, 0, 1)[::_FLOW_STEP, ::_FLOW_STEP]
        flowing, _, after = self._scored(frame, replace(rigid, flow=(flow * kept).astype("f2")))
        return flowing if np.sum(self._detail * (0.87 * before - after)) > 0 else rigid

    def _scored(self, frame: DataTerm, motion: Motion) -> tuple[Motion, Warped, Image]:
        """Return the motion with its statistics, the warped frame, and a map of the misfit."""
        warped = Warped.of(frame, motion.to_frame(self._reference.grid))
        detail = self._detail * warped.valid
        if np.count_nonzero(detail) < 16:
            return motion, warped, np.zeros_like(warped.values)
        squares = self._comparison.chi_squares(warped)
        # The noise may be more than was estimated, or correlated. A quartile ignores the outliers.
        sample = np.flatnonzero(detail)[:: detail.size // 20_000 | 1]
        pixel, spot = (float(np.quantile(z.ravel()[sample], 0.25)) / _QUARTILE for z in squares[:2])
        scaled = [z / np.float32(np.clip(spot, 1, MAX_EXCESS)) for z in squares]
        used = float(np.average(consistency(scaled), weights=detail))
        # With few photons, most pixels of any two frames are equal. Wide windows are not.
        repeats = motion.still and bool(np.quantile(squares[2].ravel()[sample], 0.75) < _SAME_NOISE)
        motion = replace(motion, difference=(pixel, spot), used=used, repeats=repeats)
        return motion, warped, np.log1p(squares[1])

    def _improves(self, warped: Warped, frame: DataTerm, agrees: bool) -> bool:
        """Return whether a warp fits clearly better than none. In much noise, it may be chance."""
        reference = self._reference
        both = warped.valid & (frame.weight > 0) & (reference.weight > 0)
        moved, unmoved = (
            np.log1p(smooth((values - reference.observed) * both / reference.noise, 1.5) ** 2).sum()
            for values in (warped.values, frame.observed)
        )
        margin = min(_CHANCE / max(int(both.sum()), 1), _CLEARLY) if agrees else _CLEARLY
        return bool(moved < (1 - margin) * unmoved)

    def _moves_locally(self, warped: Warped) -> bool:
        """Return whether windows of the frame are shifted, by Lucas and Kanade's estimate."""
        reference = self._reference
        both = warped.valid & (reference.weight > 0)
        difference = smooth((warped.values - reference.observed) * both / reference.noise, 1)
        moving = np.zeros(both.shape, bool)
        for slope in self._slopes * both:
            cross, power = (smooth(slope * other, 4) for other in (difference, slope))
            moving |= (np.abs(cross) > _LOCAL_MOTION * power) & (cross**2 > 0.25 * power)
        return bool(np.sum(self._detail, where=moving) > 0.05 * self._detail.sum())

    def _flow(self, warped: Warped) -> Array:
        reference, grid = self._reference, self._reference.grid
        flow = np.zeros((2, *grid.shape), np.float32)
        for block in blocks(grid):
            part = grid.slices(block.grid)
            # The two frames alias differently, so the flow sees them smoothed.
            ours, theirs = (smooth(x[part], 0.7) for x in (reference.observed, warped.values))
            found = pyramid_flow(
                Target(ours, as_image(reference.weight[part] / 2)), theirs, warped.valid[part]
            )
            flow[:, *part] += block.share() * found
        return np.array([smooth(part, 1.5)[::_FLOW_STEP, ::_FLOW_STEP] for part in flow])


def _with_noise(motion: Motion, frame: DataTerm) -> Motion:
    """Add the frame's variance by its noise model, and its highest frequencies over that."""
    sigma = np.atleast_2d(frame.noise)[::4, ::4]
    noise = checker_noise(frame.observed, frame.weight > 0) / float(np.median(sigma))
    return replace(motion, noise=max(noise, 0.5), variance=float(np.mean(sigma**2)))
