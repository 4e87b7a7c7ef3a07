"""Taking work into and out of the viewer: recipes, scripts, command lines and result files."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QApplication, QGridLayout, QPushButton, QWidget

import srr_core
from napari_srr.forms import controls
from napari_srr.forms.input_combo import InputCombo
from napari_srr.forms.recipe import RecipeForm
from napari_srr.layers.planner import Plan, Planner
from napari_srr.layers.results import saved_together
from napari_srr.runner import Report, Runner
from napari_srr.widgets.panel import Panel
from napari_srr.writer import merged
from srr_core import FolderNeeded, Recipe, Run, SrrError

_RESULTS = "OME-TIFF (*.ome.tif);;OME-Zarr (*.ome.zarr)"
_RECIPES = "Recipes, and results that hold one (*.toml *.tif *.tiff *.png)"


def load_button(panel: Panel, form: RecipeForm) -> QPushButton:
    """Return a button that asks for a recipe, and shows it in `form`."""

    def load() -> None:
        if path := controls.ask_path(panel, "open", "Load a recipe", kinds=_RECIPES):
            form.load(srr_core.read_recipe(path))
            panel.status.display(f"Loaded {path.name}.")

    tip = "Take the settings from a recipe, or from a result's file."
    return controls.button("Load recipe…", tip, partial(panel.attempt, load))


class ExportButtons(QWidget):
    """The buttons for recipes and scripts. The panel places `save_button` itself."""

    def __init__(
        self, panel: Panel, form: RecipeForm, chooser: InputCombo, planner: Planner
    ) -> None:
        super().__init__()
        self._panel, self._form, self._chooser, self._planner = panel, form, chooser, planner
        self.runner = Runner(self)
        self.runner.failed.connect(self._fail)
        self.runner.busy_changed.connect(self.setDisabled)
        actions: list[tuple[str, str, Callable[[], object]]] = [
            ("Save recipe…", "Write the settings and the estimates as TOML.", self._save_recipe),
            (
                "Copy as Python",
                "Copy a script that gives the same pixels.",
                partial(self._copy, srr_core.as_script, None),
            ),
            (
                "Copy as command…",
                "Copy a command line that gives the same pixels.",
                partial(self._copy_through_folder, srr_core.as_command),
            ),
            ("Restore defaults", "Reset every setting.", lambda: form.set(Recipe())),
        ]
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 6, 0, 0)
        grid.setSpacing(5)
        buttons = [load_button(panel, form)]
        for text, tip, action in actions:
            buttons.append(controls.button(text, tip, partial(panel.attempt, action)))
        self.buttons = {button.text(): button for button in buttons}
        for k, button in enumerate(buttons):
            grid.addWidget(button, *divmod(k, 2))
        self.save_button = controls.button(
            "Save result…",
            "Write all channels of the selected or latest result, its error bars, its calibration "
            "and its recipe to one OME-TIFF or OME-Zarr.",
            partial(panel.attempt, self._save_result),
        )
        self.runner.busy_changed.connect(self.save_button.setDisabled)

    def _planned(self) -> Callable[[], Plan]:
        """Return a function with which a thread can plan the chosen layers."""
        return partial(self._planner.plan, self._chooser.inputs(), self._form.get())

    def _save_recipe(self) -> None:
        recipe = self._form.get()
        # Estimates belong to one image, so a recipe for several images or none holds only choices.
        planned = self._planned() if self._chooser.layers else None
        if path := controls.ask_path(
            self, "save", "Save the recipe", "recipe.toml", "Recipes (*.toml)"
        ):
            target = path if path.suffix.lower() == ".toml" else path.with_name(f"{path.name}.toml")

            def write(report: Report) -> None:
                # The dialog has asked about replacing only the name that was typed.
                recipes = (planned and planned().recipes) or [recipe]
                whole = recipes[0] if recipes[0] is recipes[-1] else recipe
                srr_core.save_recipe(target, whole, overwrite=target == path)

            self.runner.start(write, lambda _: self._panel.status.display(f"Saved {target.name}."))

    def _copy(self, export: Callable[[Sequence[Run], Any], str], folder: Path | None) -> None:
        planned = self._planned()

        def work(report: Report) -> str:
            if len((plan := planned()).sources) < len(plan.inputs):
                raise SrrError(
                    "a label image has no recipe to copy; `srr run` enlarges it as it is"
                )
            pairs = zip(plan.sources, plan.jobs, strict=True)
            return export([Run(s.name, job, s.image, s.path) for s, job in pairs], folder)

        def done(text: str) -> None:
            QApplication.clipboard().setText(text)
            kept = f" The files that it needs are in {folder}." if folder else ""
            self._panel.status.display(f"Copied to the clipboard.{kept}")

        self.runner.start(work, done)

    def _copy_through_folder(self, export: Callable[[Sequence[Run], Any], str]) -> None:
        self._chooser.get()
        if folder := controls.ask_path(
            self, "folder", "A folder for the files that the copy needs"
        ):
            self._copy(export, folder)

    def _fail(self, error: Exception) -> None:
        if isinstance(error, FolderNeeded):
            self._panel.attempt(partial(self._copy_through_folder, srr_core.as_script))
        else:
            self._panel.fail(error)

    def _save_result(self) -> None:
        layers = saved_together(self._panel.viewer)
        image = merged(layers)
        words = zip(*(layer.name.split() for layer in layers), strict=False)
        stem = " ".join(same[0] for same in takewhile(lambda w: len(set(w)) == 1, words))
        name = re.sub(r"[^\w.-]+", "-", stem.replace("×", "x")).strip("-")
        if path := controls.ask_path(
            self, "save", "Save the result", f"{name or 'result'}-srr.ome.tif", _RESULTS
        ):
            known = path.name.lower().endswith((".tif", ".tiff", ".zarr", ".png"))
            target = path if known else path.with_name(f"{path.name}.ome.tif")
            self._panel.status.display(f"Saving {target.name}…")
            self.runner.start(
                lambda report: srr_core.write_image(
                    target, image, overwrite=target == path, progress=lambda: report(None)
                ),
                lambda _: self._panel.status.display(f"Saved {target.name}."),
            )
