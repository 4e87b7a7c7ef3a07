"""A recipe's choices as folded sections."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from napari.layers import Layer
from qtpy.QtWidgets import QCheckBox, QFrame, QWidget

from napari_srr.forms import controls
from napari_srr.forms.components import STACKING, ComponentForm, Form, ListEditor, Priors, Variants
from napari_srr.forms.editors import AUTO, Editor, Number, Slider
from napari_srr.forms.layer_combo import LayerCombo, caption
from napari_srr.forms.summary import optics_text
from napari_srr.layers.events import ViewerEvents
from napari_srr.layers.inputs import image_of
from srr_core import (
    Estimate,
    Grid,
    ImageFile,
    NoiseModel,
    Parameter,
    Recipe,
    Sensor,
    SrrError,
    parameters,
    registry,
)

SCALE = Parameter(
    "scale", "float", 2, least=1, most=8, count=None,
    doc="How many times finer the pixels become. Two numbers are y, x; three are z, y, x. "
    "1 only deblurs and denoises.",
)  # fmt: skip
KINDS = {
    AUTO: "Automatic",
    "microscope": "Fluorescence microscope",
    "camera": "Camera, scanner or other",
    "kernel": "Known PSF",
    "bicubic": "Shrunk by software",
}
"""The built-in degradations in the user's words."""
_KIND = Parameter(
    "kind", "degradation", AUTO,
    doc="A microscope where the file states its optics, and else a camera. "
    "Choose a kind to override its values.",
)  # fmt: skip
_SOLVER = Parameter("solver", "solver", AUTO, doc="The quickest one that converges.")
_PRIOR = Parameter("prior", "prior", AUTO, doc="The learned prior that suits the image.")
_SWITCHES = {switch.name: switch for switch in parameters(Recipe)}
_OUTPUT = (
    replace(SCALE, name="finer_by"),
    replace(_SWITCHES["isotropic"], name="isotropic_voxels"),
    Parameter("strength", "float", doc="To the left is sharper, and to the right smoother."),
    Parameter("frames", "int", doc="Frames that are slightly shifted hold detail that none does."),
)
_CHOICES = ("scale", "isotropic", "fuse", "degradation", "noise", "prior", "solver")
_REFERENCE = Parameter(
    "reference", "picture", optional=True, count=None, choices=("open", "folder"),
    doc="Another sharp picture. The best one serves each place.",
)  # fmt: skip
_OPTIONS = (
    Parameter("mask", "mask", optional=True, doc="Only pixels where this is not 0 count."),
    *(switch for switch in _SWITCHES.values() if switch.name not in _CHOICES),
)
_WHITE, _SHOT, _MAP, _SENSOR = "constant", "shot and read", "map", "real camera"
_NOISES: dict[str, tuple[str, Sequence[Parameter]]] = {
    AUTO: ("Measured in the image. Choose another kind to override it.", ()),
    _WHITE: (
        "The same everywhere.",
        (
            Parameter(
                "sigma", "float", 0, least=0, doc="The standard deviation, in the image's units."
            ),
        ),
    ),
    _SHOT: (
        "Variance is read² + gain × (intensity − offset).",  # noqa: RUF001
        (
            Parameter("gain", "float", 1, least=0, doc="Intensity per photon."),
            Parameter("read", "float", 0, least=0, doc="The standard deviation in the dark."),
            Parameter("offset", "float", 0, doc="The intensity in the dark."),
        ),
    ),
    _MAP: (
        "A standard deviation for each pixel.",
        (Parameter("map", "picture", required=True, doc="Of the input's shape, in its units."),),
    ),
}


class Scale(Number):
    """One scale, or one for each axis."""

    def __init__(self) -> None:
        super().__init__(SCALE, step=1)

    def get(self) -> Any:
        """Return one number, two or three."""
        values = super().get()
        if len(values) not in (1, 2, 3):
            raise SrrError("give a scale from 1 to 8, or one for each axis: y, x or z, y, x")
        return values[0] if values in (values[:1], values[:1] * 2) else values


class Frames(Editor):
    """The values of `fuse`."""

    def __init__(self) -> None:
        super().__init__()
        self.box = controls.Dropdown()
        for value in (None, "all", 3, 5, 9):
            self._add(value)
        self.box.currentIndexChanged.connect(self.changed)
        controls.column(self, self.box)

    def get(self) -> Any:
        """Return None, "all" or a number."""
        return self.box.currentData()

    def set(self, value: Any) -> None:
        """Show any of these."""
        if value and self.box.findData(value) < 0:
            self._add(value)
        self.box.setCurrentIndex(self.box.findData(value) if value else 0)

    def _add(self, value: Any) -> None:
        words = {None: "Keep apart", "all": "Fuse all into one"}
        self.box.addItem(words.get(value, f"Each from its nearest {value}"), value)


class NoiseForm(Variants):
    """The forms that `noise` can take. An override starts from the estimate."""

    def __init__(self, events: ViewerEvents, *, auto: bool = True) -> None:
        variants = {name: variant for name, variant in _NOISES.items() if auto or name != AUTO}
        if not auto:
            variants[_SENSOR] = "With its defects and its processing.", parameters(Sensor)
        super().__init__(variants, events)
        self.estimate: Estimate | None = None
        self._seen: set[str] = set()
        self.box.activated.connect(self._start_from_estimate)

    def get(self) -> Any:
        """Return "auto", a number, a model's mapping, or a map."""
        values = self.form.get()
        if self.name == _MAP and not values:
            raise SrrError("choose the layer or the file that holds the noise map")
        return {AUTO: AUTO, _SHOT: values, _SENSOR: values}.get(
            self.name, next(iter(values.values()), None)
        )

    def set(self, value: Any) -> None:
        """Show any of these."""
        if isinstance(value, Mapping):
            self.choose(_SHOT, {**asdict(NoiseModel()), **value})
        elif isinstance(value, Real):
            self.choose(_WHITE, {"sigma": value})
        elif isinstance(value, str) and value == AUTO:
            self.choose(AUTO, {})
        else:
            self.choose(_MAP, {"map": value})
        self._seen = {self.name}

    def _start_from_estimate(self) -> None:
        if self.estimate and self.name not in self._seen:
            known = {"sigma": self.estimate.unit, **asdict(self.estimate.noise)}
            self.form.set(
                {k: float(f"{v:.3g}") for k, v in known.items() if k in self.form.editors}
            )
        self._seen.add(self.name)


class RecipeForm(Editor):
    """Everything in a recipe: `front` in the user's words, and the rest folded away in itself."""

    def __init__(
        self, events: ViewerEvents, *options: QWidget, separate_priors: bool = False
    ) -> None:
        super().__init__()
        self._events, self._loaded = events, Recipe()
        self._per_channel: dict[str, Any] = {}
        """A loaded recipe's lists, which no editor can show. Each holds until it is edited."""
        self._held = controls.Note()
        self.scale, self.strength, self.noise = Scale(), Slider(), NoiseForm(events)
        self.degradation = ComponentForm(_KIND, events, KINDS)
        how = "Compare one more prior." if separate_priors else STACKING
        self.prior = Priors(_PRIOR, events, how)
        self._joint = ", " if separate_priors else " + "
        self.reference = ListEditor(
            lambda: LayerCombo(_REFERENCE, events), _REFERENCE, least=1, wide=True
        )
        self.fuse = Frames()
        self.solver = ComponentForm(_SOLVER, events)
        self.options = Form(_OPTIONS, events)
        self.frozen = QCheckBox("Use the loaded recipe's estimates")
        controls.explain(
            self.frozen,
            "Repeat the saved run exactly. Otherwise noise and blur are measured in this image.",
        )
        lends = "A sharp picture of the same thing. It lends detail where it agrees with the input."
        self.folds = {
            "noise": controls.Fold("Noise", self.noise),
            "prior": controls.Fold("Prior", self.prior),
            "reference": controls.Fold("Reference", controls.Note(lends, "hint"), self.reference),
            "solver": controls.Fold("Solver", self.solver),
            "options": controls.Fold("Options", self.options, *options),
        }
        self.more = controls.Fold("More settings", *self.folds.values(), indent=8)
        controls.column(self, self._held, self.frozen, self.more)
        self.found = controls.Note(tone="hint")
        self.optics = controls.Fold("Optics and blur", self.degradation, indent=0)
        kind = Editor()  # The degradation's name stands above its folded fields.
        controls.column(kind, controls.row(self.degradation.box, self.degradation.restore))
        self.degradation.box.activated.connect(self._reveal_optics)
        self.output = Form(
            _OUTPUT, events, finer_by=self.scale, strength=self.strength, frames=self.fuse
        )
        self.isotropic = self.output.editors["isotropic_voxels"]
        self.output.show_row("strength", not separate_priors)
        self.front, rule = QWidget(), QFrame()
        rule.setStyleSheet(f"max-height: 1px; padding: 0; background: {controls.RULE}")
        controls.column(
            self.front,
            Form([replace(_KIND, default=None)], events, kind=kind),
            self.found,
            self.optics,
            rule,
            self.output,
        )
        self.frozen.toggled.connect(self._on_changed)
        for name in ("scale", "isotropic", "fuse", "degradation", *self.folds):
            getattr(self, name).changed.connect(partial(self._on_edited, name))
        self.set(Recipe())
        events.output_grid = self._grid

    def get(self) -> Recipe:
        """Return the recipe, unchecked."""
        reference = self.reference.get()
        if reference and len(reference) == 1 and isinstance(reference[0], Mapping):
            reference = reference[0]  # A whole source, from a recipe.
        choices = {name: getattr(self, name).get() for name in _CHOICES}
        choices["degradation"] = self._with_spacing(choices["degradation"])
        recipe = Recipe(
            **choices | self._per_channel,
            **self.options.get(),
            reference=reference,
            versions=self._loaded.versions,
        )
        return recipe.with_estimates_of(self._loaded) if self.frozen.isChecked() else recipe

    def set(self, value: Recipe) -> None:
        """Show a recipe. Its estimates are offered, and not used unless users say so."""
        self._loaded, value = value, value.as_asked()
        self.scale.set(SCALE.default if value.scale is None else value.scale)
        lists = {name: getattr(value, name) for name in ("degradation", "noise")}
        lists = {name: item for name, item in lists.items() if isinstance(item, list)}
        for name in (*_CHOICES[1:], "reference"):
            getattr(self, name).set(AUTO if name in lists else getattr(value, name))
        self._per_channel = lists
        self.options.set({field.name: getattr(value, field.name) for field in _OPTIONS})
        self.frozen.setChecked(False)
        self._on_changed()

    def load(self, recipe: Recipe) -> None:
        """Show a recipe from a file, or change nothing if the form cannot hold it."""
        trial = RecipeForm(self._events)
        try:
            trial.set(recipe)
        finally:
            trial.deleteLater()
            trial.front.deleteLater()
            self._events.output_grid = self._grid
        self.set(recipe)

    def adapt(self, images: Sequence[ImageFile]) -> None:
        """Show the optics of these images, and only the rows that concern them or are in use."""
        self.found.display(optics_text(images), "hint")
        stack = any(image.z_step and "Z" in image.axes for image in images)
        series = any(image.frame_axis() is not None for image in images)
        self.output.show_row("isotropic_voxels", stack or self.isotropic.get())
        self.output.show_row("frames", series or bool(self.fuse.get()))

    def suggest(self, estimate: Estimate | None) -> None:
        """Show an estimate in the fields that are auto."""
        self.noise.estimate = estimate
        for name, editor in self.degradation.form.editors.items():
            if isinstance(editor, Number):
                editor.suggest(estimate.degradation.get(name) if estimate else None)

    def _grid(self) -> Grid:
        degradation = registry().create("degradation", self.degradation.get())
        return Grid.of((1, 1), np.resize(self.scale.get(), 6)[-2:].tolist(), degradation.align)

    def _reveal_optics(self) -> None:
        self.optics.heading.setChecked(bool(self.degradation.form.editors))

    def _strength_field(self) -> Number | None:
        """Return the first prior's strength or, if it builds on another prior, that one's."""
        for form in self.prior.findChildren(Variants):
            field = form.form.editors.get("strength")
            if isinstance(field, Number) and form.isVisibleTo(self.prior):
                return field
        return None

    def _with_spacing(self, spec: Any) -> Any:
        """Tell a PSF that is a layer the size of its pixels, which its bare array has lost."""
        combo, layer = self.degradation.form.editors.get("psf"), self._events.input
        if layer and isinstance(combo, LayerCombo) and isinstance(combo.choice, Layer):
            psf, image = image_of(combo.choice), image_of(layer)
            if (
                psf.pixel_size
                and image.pixel_size
                and not (spec.get("grid") or spec.get("spacing", 1))
            ):
                depth = psf.z_step / image.z_step if psf.z_step and image.z_step else 1
                ratios = [depth, *np.divide(psf.pixel_size, image.pixel_size).tolist()]
                return spec | {"spacing": ratios[-combo.choice.ndim :]}
        return spec

    def _on_edited(self, name: str) -> None:
        self._per_channel.pop(name, None)
        self._on_changed()

    def _on_changed(self) -> None:
        lists = " and ".join(self._per_channel)
        self._held.display(lists and f"Each channel has the loaded recipe's {lists}.", "notice")
        self.strength.bind(self._strength_field())
        with suppress(SrrError):
            valid = self._loaded.estimates and self.get().with_estimates_of(self._loaded).estimates
            self.frozen.setVisible(bool(valid))
        for name in ("noise", "solver"):
            self.folds[name].describe(getattr(self, name).name)
        self.folds["prior"].describe(self._joint.join(form.name for form in self.prior.editors))
        chosen = [
            caption(combo.choice) for combo in self.reference.editors if combo.choice is not None
        ]
        self.folds["reference"].describe(", ".join(chosen) or "none")
        self.changed.emit()
