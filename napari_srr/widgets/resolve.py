"""The Super-resolve widget."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from qtpy.QtWidgets import QCheckBox

from napari_srr.forms import controls
from napari_srr.forms.components import Form
from napari_srr.forms.input_combo import InputCombo
from napari_srr.forms.layer_combo import LayerCombo
from napari_srr.forms.recipe import RecipeForm
from napari_srr.layers.geometry import Region, shown_plane
from napari_srr.layers.inputs import LayerInput, image_of
from napari_srr.layers.parts import LayerResult, enlarge_labels, solve
from napari_srr.layers.planner import Planner
from napari_srr.layers.results import add_part, cover_of
from napari_srr.runner import Report
from napari_srr.widgets.export import ExportButtons
from napari_srr.widgets.panel import Panel
from napari_srr.widgets.preview import Preview
from napari_srr.widgets.psf import PsfButtons
from napari_srr.widgets.tables import ExtraTables
from srr_core import Parameter, Recipe, Step

_ALL, _THIS = "all", "only the one on screen"
_IMAGE = Parameter(
    "image", "picture", doc="It follows the selection in napari's list, of one layer or several."
)
_SLICES = Parameter(
    "slices", "choice", _ALL, choices=(_ALL, _THIS),
    doc="Either way, noise and blur come from the whole stack.",
)  # fmt: skip


class SuperResolve(Panel):
    """The image, its kind, the scale, the strength and Run on top; the rest folded away."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Run", "Add the result as a new layer.")
        self.residual = QCheckBox("Residual")
        controls.explain(
            self.residual, "Also give what the result leaves unexplained, in units of the noise."
        )
        self.chooser, self.planner = InputCombo(self.events, several=True), Planner()
        self.form = RecipeForm(self.events, self.residual, self.chooser.labels)
        self.slices = Form([_SLICES], self.events)
        self.preview = Preview(self, self.chooser, self.form, self.planner)
        self.export = ExportButtons(self, self.form, self.chooser, self.planner)
        self.tables = ExtraTables()
        self._adding: Iterator[bool] = iter(())
        self._adder = controls.timer(self, 2, self._add_more)
        self.psf = PsfButtons(self, self.form, self.chooser, self.planner)
        self.form.optics.add(self.psf)
        self.form.more.add(self.export)
        self.arrange(
            Form([_IMAGE], self.events, image=self.chooser), self.form.front, self.slices,
            self.action, controls.row(self.preview.switch, self.preview.state),
            self.preview.estimates, self.status, self.notices, self.export.save_button,
            self.tables, self.form,
        )  # fmt: skip
        self.events.edited.connect(self._describe_input)
        self.chooser.changed.connect(self._on_input_changed)
        self._on_input_changed()

    @property
    def idle(self) -> bool:
        """Whether no run is under way and all results have become layers."""
        return not (self.runner.busy or self._adder.isActive())

    def run(self) -> None:
        """Solve the chosen layers."""
        layers, recipe = self.chooser.get(), self.form.get()
        one = self.slices.get()["slices"] == _THIS
        regions = [shown_plane(self.viewer, a) if one and a.ndim > 2 else None for a in layers]
        self.preview.switch.setChecked(False)
        self.notify(())
        self.in_use, sources = list(layers), self.chooser.inputs()
        work = partial(_solve, self.planner, sources, regions, recipe, self.residual.isChecked())
        self.runner.start(work, partial(self._finish, time.perf_counter()))

    def shut_down(self) -> None:
        """End the preview too, and lose no result that is on its way."""
        self.preview.stop()
        while self._adder.isActive():
            self._add_more()
        super().shut_down()

    def _on_input_changed(self) -> None:
        self._describe_input()
        self.notify(())

    def _describe_input(self) -> None:
        images = [image_of(layer) for layer in self.chooser.layers]
        self.slices.setVisible(any(layer.ndim > 2 for layer in self.chooser.layers))
        self.form.adapt(images)

    def _finish(self, start: float, solved: list[LayerResult]) -> None:
        self.status.display(
            f"Done in {time.perf_counter() - start:.1f} s.{self._advice(solved[-1])}"
        )
        self.notify(notice for each in solved for notice in each.notices)
        self.tables.show_tables(solved[0].tables)
        self._adding = chain(self._adding, self._steps(solved))
        self._adder.start()

    def _advice(self, solved: LayerResult) -> str:
        if cover := cover_of(self.viewer, solved.source.layer):
            return f" Hide {cover.name} to see the result under it."
        fields = {combo.parameter.name for combo in self.form.findChildren(LayerCombo)}
        marks = [p.name for p in solved.parts if p.kind == "points" and p.name in fields]
        return f" To correct the {marks[0]}, drag them and run again." if marks else ""

    def _steps(self, solved: list[LayerResult]) -> Iterator[bool]:
        run = object()
        for each in solved:
            for part in each.parts:
                for _ in add_part(self.viewer, each, part, run):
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

    plan, solved = planner.plan(sources, recipe), []
    jobs = {source.layer: k for k, source in enumerate(plan.sources)}
    for number, (source, region) in enumerate(zip(sources, regions, strict=True)):
        step = partial(advance, number)
        if (k := jobs.get(source.layer)) is None:
            solved.append(enlarge_labels(source, recipe, step))
        else:
            solved.append(solve(source, plan.jobs[k], plan.recipes[k], region, residual, step))
    return solved
