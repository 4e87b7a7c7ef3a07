"""The data source of sharp pictures that the user picks."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from srr_core import Array, DataSource, Loan, Observation, Picture, Points, SrrError, parameter


@dataclass(frozen=True)
class ImageSource(DataSource):
    """Sharp pictures of the same scene, aligned automatically or by landmarks."""

    name = "image"

    images: tuple[Picture, ...] = parameter(
        (), doc="One or more sharp pictures. The best serves each place."
    )
    points: Points | None = parameter(
        None, doc="Landmarks on the input. Left open, the pictures are aligned automatically."
    )
    reference_points: Points | None = parameter(
        None, doc="The same landmarks on the sharp picture, in the same order."
    )

    def lend(self, observation: Observation) -> Loan:
        """Align each picture, and let the best serve each place."""
        from srr_plugins.sources.lending import Scene, read_reference

        if len(self.images) == 0:
            raise SrrError("The source 'image' has no picture: give a reference.")
        by_landmarks = self.points is not None or self.reference_points is not None
        scene, matches, notices = Scene(observation), [], []
        for number, picture in enumerate(self.images, 1):
            reference = read_reference(picture)
            if by_landmarks:
                places = self._through_landmarks(scene.pixels(), scene.grid.shape, reference.shape)
                match = scene.lay(reference, places)
            else:
                match = scene.find(reference)
            if match:
                matches.append(match)
            elif len(self.images) > 1:
                notices.append(f"The reference {_name(picture) or number} did not match.")
        return replace(scene.loan(matches), notices=notices)

    def _through_landmarks(
        self, pixels: Array, shape: tuple[int, ...], reference_shape: tuple[int, ...]
    ) -> Array:
        """Return where a thin-plate spline through the landmarks takes `pixels`."""
        from scipy.interpolate import RBFInterpolator

        from srr_plugins.sources.warp import interpolate

        if self.points is None or self.reference_points is None:
            raise SrrError("Landmarks come in pairs: give both points and reference_points.")
        if len(self.images) > 1:
            raise SrrError("Landmarks align one picture: give one reference, or no landmarks.")
        here = _landmarks(self.points, shape, None, "points")
        there = _landmarks(
            self.reference_points, reference_shape, _name(self.images[0]), "reference_points"
        )
        if len(here) != len(there):
            raise SrrError(
                f"There are {len(here)} points but {len(there)} reference_points. "
                "Give the same landmarks in the same order."
            )
        # The smoothing allows for clicks that are a pixel off, and for points that coincide.
        spline = RBFInterpolator(here, there, smoothing=10)
        step = max(max(shape) // 200, 1)
        knots = pixels[:, ::step, ::step]
        rows, cols = (pixels - pixels[:, :1, :1]) / step
        mapped = spline(knots.reshape(2, -1).T).T.reshape(knots.shape)
        return np.array([interpolate(part, rows, cols) for part in mapped])


def _name(picture: Picture) -> str | None:
    return Path(picture).name if isinstance(picture, str | os.PathLike) else None


def _landmarks(points: Points, shape: tuple[int, ...], image: str | None, field: str) -> Array:
    from srr_plugins.landmarks import read_landmarks
    from srr_plugins.sources.warp import inside

    if isinstance(points, str | os.PathLike):
        points = read_landmarks(points, shape, image)
    points = np.asarray(points, float)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise SrrError(f"{field} must be rows of (row, column), all finite, not {points.shape}.")
    if not 3 <= len(points) <= 2000:
        raise SrrError(f"{field} holds {len(points)} landmarks. Give from 3 to 2000.")
    if np.linalg.svd(points - points.mean(0), compute_uv=False)[1] < 0.5:
        raise SrrError(f"{field} all lie on one line. Add a landmark beside it.")
    if inside(points.T, shape).mean() < 0.75:
        raise SrrError(
            f"Many of {field} lie outside their image of {shape[0]} x {shape[1]}. "
            "Give them as (row, column), in that image's own pixels."
        )
    return points
