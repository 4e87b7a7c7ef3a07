"""The Degrade widget."""

from functools import partial
from typing import Any

import numpy as np

from napari_srr.forms import controls
from napari_srr.forms.components import ComponentForm, Form
from napari_srr.forms.input_combo import InputCombo
from napari_srr.forms.recipe import NoiseForm, Scale
from napari_srr.layers.display import displayable
from napari_srr.layers.geometry import placement
from napari_srr.layers.inputs import image_of
from napari_srr.layers.results import image_like, scaled_name
from napari_srr.widgets.panel import Panel
from srr_core import Array, Grid, Parameter, degrade, registry

_FIELDS = (
    Parameter("layer", "picture", doc="The sharp image."),
    Parameter(
        "scale", "float", 2, least=1, most=8, doc="How many times coarser the pixels become."
    ),
    Parameter("degradation", "degradation", "camera", doc="The optics and the sensor."),
    Parameter("noise", "float", 0, doc="What is added after sampling."),
    Parameter("seed", "int", 0, least=0, doc="The same seed gives the same noise."),
)


class Degrade(Panel):
    """Simulates what a camera would record of a sharp image."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Degrade", "Add the simulated observation as a new layer.")
        self.form = Form(
            _FIELDS,
            self.events,
            layer=InputCombo(self.events, several=False),
            scale=Scale(),
            degradation=ComponentForm(_FIELDS[2], self.events),
            noise=NoiseForm(self.events, auto=False),
        )
        about = "Blurs, samples and adds noise. A camera whose blur is auto has perfect optics."
        self.arrange(controls.Note(about, "hint"), self.form, self.action, self.status)

    def run(self) -> None:
        """Degrade the chosen layer."""
        options = self.form.get()
        self.in_use, scale, seed = (options.pop(name) for name in ("layer", "scale", "seed"))
        image = image_of(self.in_use[0])
        align = registry().create("degradation", options["degradation"]).align
        grid = Grid.of((1,) * max(np.size(scale), 2), scale, align)

        def work(report: Any) -> Any:
            facts: dict[str, Any] = {"color": image.color, "pixel_size": image.pixel_size}
            return displayable(degrade(image.pixels, scale, rng=seed, **facts, **options), image)

        self.runner.start(work, partial(self._show, self.in_use[0], grid))

    def _show(self, layer: Any, grid: Grid, image: Array) -> None:
        name = scaled_name(layer, "÷", grid.scale)
        where = placement(layer, grid.offset, grid.scale)
        self.viewer.add_layer(image_like(layer, image, **where, name=name))
        self.form.editors["layer"].set([layer])  # It has followed the selection to the new layer.
