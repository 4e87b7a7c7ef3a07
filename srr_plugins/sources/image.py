"""The data source of sharp pictures that the user picks."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from srr_core import DataSource, Loan, Observation, Picture, Points, SrrError, parameter

if TYPE_CHECKING:
    from srr_plugins.registration.warp import Warp


@dataclass(frozen=True)
class ImageSource(DataSource):
    """Sharp pictures of the same scene, aligned automatically or by landmarks."""

    name = "image"

    images: tuple[Picture, ...] = parameter(
        (), doc="One or more sharp pictures. The best serves each place."
    )
    points: Points | None = parameter(
        None, doc="Landmarks on the input. Without any, the pictures are aligned automatically."
    )
    reference_points: Points | None = parameter(
        None, doc="The same landmarks in the same order, in the sharp picture's own pixels."
    )
    pairs: Path | None = parameter(
        None, doc="Or both in one CSV file: row, column, reference_row, reference_column."
    )

    def lend(self, observation: Observation) -> Loan:
        """Align each picture, and let the best serve each place."""
        from srr_plugins.sources.matching import Matcher, read_reference

        if len(self.images) == 0:
            raise SrrError("The source 'image' has no picture: give a reference.")
        by_landmarks = any(x is not None for x in (self.points, self.reference_points, self.pairs))
        matcher, matches, notices = Matcher(observation), {}, []
        for number, picture in enumerate(self.images, 1):
            reference = read_reference(picture)
            if by_landmarks:
                match = matcher.align(reference, self._warp(matcher.grid.shape, reference.shape))
            else:
                match = matcher.find(reference)
            if match:
                name = _name(picture) or f"reference {number}"
                matches[str(picture) if name in matches else name] = match
            elif len(self.images) > 1:
                notices.append(f"Reference {_name(picture) or number} did not match.")
        return matcher.loan(matches, notices)

    def _warp(self, shape: tuple[int, ...], reference_shape: tuple[int, ...]) -> Warp:
        """Return the warp through the landmarks."""
        from srr_plugins.landmarks import read_pairs
        from srr_plugins.registration.spline import landmarks, through

        here, there = self.points, self.reference_points
        if self.pairs is not None:
            if here is not None or there is not None:
                raise SrrError("Give the landmarks once: as pairs, or as two sets of points.")
            here, there = read_pairs(Path(self.pairs))
        if here is None or there is None:
            raise SrrError("Landmarks come in pairs: give both points and reference_points.")
        if len(self.images) > 1:
            raise SrrError("Landmarks align one picture: give one reference, or no landmarks.")
        return through(
            landmarks(here, shape, None, "points"),
            landmarks(there, reference_shape, _name(self.images[0]), "reference_points"),
            shape,
        )


def _name(picture: Picture) -> str | None:
    return Path(picture).name if isinstance(picture, str | os.PathLike) else None
