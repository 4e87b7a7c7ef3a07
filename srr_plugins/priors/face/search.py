"""The fields that the appearance priors and the mean face share, and the search that they steer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from srr_core import Component, Extra, FinePoints, Observation, Points, SrrError, parameter
from srr_plugins.modelfile import locate

if TYPE_CHECKING:
    from srr_plugins.priors.face.texture import Posterior
    from srr_plugins.priors.face.view import ViewSource

CAVEAT = "The face is an estimate from a model of other people, and no evidence of who someone is."
_LARGEST_PORTRAIT = 256
MAX_INPUT, MAX_OUTPUT = 1 << 26, 1 << 28


@dataclass(frozen=True)
class Search(Component):
    """A component that fits an appearance model to each object in a plane."""

    faces: ClassVar[bool] = True
    """Whether the face detector proposes where to look."""

    model: str | Path = parameter(
        "london", doc='"london", the shipped faces, or a model file that you trained.'
    )
    box: Points | None = parameter(
        None, doc="Where to look: two opposite corners for each object, in input pixels."
    )
    landmarks: FinePoints | None = parameter(
        None, doc="Corrected landmarks of a result, in output pixels. They are used as they are."
    )
    steps: int = parameter(
        4, doc="Steps that refine the landmarks against the observed pixels.", least=0, most=30
    )

    def search(
        self, observation: Observation, use: Callable[[Posterior, ViewSource], object]
    ) -> tuple[dict[str, Extra], list[str]]:
        """Hand each fit that the pixels support to `use`, and return what reports them."""
        from srr_plugins.priors.face.model import naming_damage

        with naming_damage(self.model):
            return self._search(observation, use)

    def _search(
        self, observation: Observation, use: Callable[[Posterior, ViewSource], object]
    ) -> tuple[dict[str, Extra], list[str]]:
        from srr_plugins.priors.face.finding import Finder
        from srr_plugins.priors.face.model import open_model
        from srr_plugins.priors.face.view import ViewSource

        grid = observation.grid
        if math.prod(grid.shape) > MAX_INPUT or math.prod(grid.fine_shape) > MAX_OUTPUT:
            raise SrrError(
                f"'{self.name}' takes planes of up to 67 megapixels, and 268 once enlarged: crop "
                "the image."
            )
        model, asked = open_model(self.model), 0
        finder = Finder(model, ViewSource(observation), self.steps, use)
        if self.landmarks is not None:
            asked, place = finder.at_landmarks(self.landmarks), " at the landmarks"
        elif self.box is not None:
            asked, place = finder.in_boxes(self.box), " in the box"
        else:
            place = ""
            if self.faces:
                finder.in_windows()
            # The detector can miss a small, noisy or tightly cropped portrait.
            if not self.faces or (not finder.found and min(grid.shape) <= _LARGEST_PORTRAIT):
                finder.in_image()

        fits, noun = finder.found, "face" if self.faces else "object"
        if not fits:
            return {}, [f"No {noun} fits well{place}, so the model was not used."]
        notices = [CAVEAT] if len(model.in_window) else []
        if len(fits) < asked:
            notices.append(f"Only {len(fits)} of the {asked} {noun}s that were marked fit well.")
        return finder.extras(), notices

    def shipped_files(self) -> Sequence[Path]:
        """Return the model, if it is one of ours."""
        ours = [locate(self.model, "aam")] if isinstance(self.model, str) else []
        return [*super().shipped_files(), *ours]
