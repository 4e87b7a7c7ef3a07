"""Taking work into and out of the viewer: recipes, scripts, command lines and result files."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtWidgets import QApplication, QGridLayout, QPushButton, QWidget

import srr_core
from napari_srr.forms import controls
from napari_srr.forms.layer_combo import InputCombo
from napari_srr.forms.recipe import RecipeForm
from napari_srr.layers.geometry import pixel_size
from napari_srr.layers.planner import LayerInput, Planner
from napari_srr.runner import Report, Runner
from napari_srr.widgets.panel import Panel
from srr_core import FolderNeeded, ImageFile, Recipe, Run, SrrError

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
    """The buttons at the foot of the Super-resolve widget."""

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
            (
                "Save result…",
                "Write the selected result as a TIFF with its pixel size and recipe.",
                self._save_result,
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

    def _runs(self) -> Callable[[], list[Run]]:
        """Return a function with which a thread can plan the chosen layers."""
        recipe, planner = self._form.get(), self._planner
        sources = [LayerInput.of(layer) for layer in self._chooser.get()]
        return lambda: [Run(s.name, planner.job(s, recipe), s.facts(), s.path) for s in sources]

    def _save_recipe(self) -> None:
        recipe = self._form.get()
        # Estimates belong to one image, so a recipe for several layers or none holds only choices.
        runs = self._runs() if len(self._chooser.layers) == 1 else None
        if path := controls.ask_path(
            self, "save", "Save the recipe", "recipe.toml", "Recipes (*.toml)"
        ):
            target = path if path.suffix.lower() == ".toml" else path.with_name(f"{path.name}.toml")

            def write(report: Report) -> None:
                # The dialog has asked about replacing only the name that was typed.
                whole = runs()[0].job.recipe if runs else recipe
                srr_core.save_recipe(target, whole, overwrite=target == path)

            self.runner.start(write, lambda _: self._panel.status.display(f"Saved {target.name}."))

    def _copy(self, export: Callable[[Sequence[Run], Any], str], folder: Path | None) -> None:
        runs = self._runs()

        def done(text: str) -> None:
            QApplication.clipboard().setText(text)
            kept = f" The files that it needs are in {folder}." if folder else ""
            self._panel.status.display(f"Copied to the clipboard.{kept}")

        self.runner.start(lambda report: export(runs(), folder), done)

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
        layer = self._panel.viewer.layers.selection.active
        recipe = None if layer is None else layer.metadata.get("recipe")
        if not isinstance(recipe, Recipe):
            raise SrrError("select one result in the list of layers first")
        if path := controls.ask_path(
            self, "save", "Save the result", "result.tif", "TIFF (*.tif *.tiff)"
        ):
            target = path if path.suffix else path.with_suffix(".tif")
            data, size = layer.data, pixel_size(layer)
            axes = "Q" * (layer.ndim - 2) + "YX" + "S" * layer.rgb

            def write(report: Report) -> None:
                image = ImageFile(np.asarray(data), axes, size, recipe=recipe.to_toml())
                srr_core.write_image(target, image, overwrite=target == path)

            self._panel.status.display(f"Saving {target.name}…")
            self.runner.start(write, lambda _: self._panel.status.display(f"Saved {target.name}."))
