"""The Super-resolve widget."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from qtpy.QtWidgets import QCheckBox

from napari_srr.forms import controls
from napari_srr.forms.components import Form
from napari_srr.forms.layer_combo import InputCombo, LayerCombo
from napari_srr.forms.recipe import SCALE, RecipeForm
from napari_srr.layers.geometry import Region, shown_plane
from napari_srr.layers.parts import LayerResult, solve
from napari_srr.layers.planner import LayerInput, Planner
from napari_srr.layers.results import add_part, cover_of
from napari_srr.runner import Report
from napari_srr.widgets.export import ExportButtons
from napari_srr.widgets.panel import Panel
from napari_srr.widgets.preview import Preview
from napari_srr.widgets.tables import Extras
from srr_core import Parameter, Recipe, Step

_ALL, _THIS = "all", "this slice"
_TOP = (
    Parameter(
        "layer", "picture",
        doc="The image. Select several layers in napari's list to run them together.",
    ),
    SCALE,
    Parameter(
        "slices", "choice", _ALL, choices=(_ALL, _THIS),
        doc="Either way, noise and blur are estimated from the whole stack.",
    ),
)  # fmt: skip


class SuperResolve(Panel):
    """Layer, scale and Run on top, and every other choice folded away below."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Run", "Add the result as a new layer.")
        self.residual = QCheckBox("Residual")
        controls.explain(
            self.residual, "Also give what the result leaves unexplained, in units of the noise."
        )
        self.form, self.planner = RecipeForm(self.events, self.residual), Planner()
        self.chooser = InputCombo(self.events, several=True)
        self.top = Form(_TOP, self.events, layer=self.chooser, scale=self.form.scale)
        self.preview = Preview(self, self.chooser, self.form, self.planner)
        self.export = ExportButtons(self, self.form, self.chooser, self.planner)
        self.tables = Extras()
        self._adding: Iterator[bool] = iter(())
        self._adder = controls.timer(self, 2, self._add_more)
        self.arrange(
            self.top, self.action, controls.row(self.preview.switch, self.preview.state),
            self.preview.estimates, self.status, self.notices, self.form, self.tables, self.export,
        )  # fmt: skip
        self.chooser.changed.connect(self._on_input_changed)
        self._on_input_changed()

    @property
    def idle(self) -> bool:
        """Whether no run is under way and all results have become layers."""
        return not (self.runner.busy or self._adder.isActive())

    def run(self) -> None:
        """Solve the chosen layers."""
        layers, recipe = self.chooser.get(), self.form.get()
        one = self.top.editors["slices"].get() == _THIS
        regions = [shown_plane(self.viewer, a) if one and a.ndim > 2 else None for a in layers]
        self.preview.switch.setChecked(False)
        self.notify(())
        self.in_use, sources = list(layers), [LayerInput.of(layer) for layer in layers]
        work = partial(_solve, self.planner, sources, regions, recipe, self.residual.isChecked())
        self.runner.start(work, partial(self._finish, time.perf_counter()))

    def shut_down(self) -> None:
        """End the preview too, and lose no result that is on its way."""
        self.preview.stop()
        while self._adder.isActive():
            self._add_more()
        super().shut_down()

    def _on_input_changed(self) -> None:
        self.top.show_row("slices", any(layer.ndim > 2 for layer in self.chooser.layers))
        self.notify(())

    def _finish(self, start: float, solved: list[LayerResult]) -> None:
        self.status.display(
            f"Done in {time.perf_counter() - start:.1f} s.{self._advice(solved[-1])}"
        )
        self.notify(notice for each in solved for notice in each.result.notices)
        self.tables.show_result(solved[0].result)
        self._adding = chain(self._adding, self._steps(solved))
        self._adder.start()

    def _advice(self, solved: LayerResult) -> str:
        if cover := cover_of(self.viewer, solved.source.layer):
            return f" Hide {cover.name} to see the result under it."
        fields = {pick.parameter.name for pick in self.form.findChildren(LayerCombo)}
        marks = [p.name for p in solved.parts if p.kind == "points" and p.name in fields]
        return f" To correct the {marks[0]}, drag them and run again." if marks else ""

    def _steps(self, solved: list[LayerResult]) -> Iterator[bool]:
        for each in solved:
            for part in each.parts:
                for _ in add_part(self.viewer, each, part):
                    yield from (True, True)  # The second turn is free, for drawing.

    def _add_more(self) -> None:
        if not next(self._adding, False):
            self._adder.stop()


def _solve(
    planner: Planner, sources: list[LayerInput], regions: list[Region | None], recipe: Recipe,
    residual: bool, report: Report,
) -> list[LayerResult]:  # fmt: skip
    def advance(number: int, step: Step | None) -> None:
        report(step and Step(number * step.total + step.done, len(sources) * step.total, step.note))

    return [
        solve(source, planner.job(source, recipe), region, residual, partial(advance, number))
        for number, (source, region) in enumerate(zip(sources, regions, strict=True))
    ]
