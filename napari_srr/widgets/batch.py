"""The Batch widget."""

from collections import Counter
from typing import Any

from qtpy.QtWidgets import QPlainTextEdit

from napari_srr.forms import controls
from napari_srr.forms.components import Form
from napari_srr.forms.input_combo import LABELS
from napari_srr.forms.recipe import RecipeForm
from napari_srr.widgets.export import load_button
from napari_srr.widgets.panel import Panel
from srr_core import BatchStep, Outcome, Parameter, SrrError, run_files

_OWN = "as the input"
_TOP = (
    Parameter(
        "images", "path", choices=("folder",),
        doc="A folder of images, or a pattern such as data/*.tif.",
    ),
    Parameter(
        "results", "path", choices=("folder",),
        doc="The folder that the results go to, under their inputs' names.",
    ),
)  # fmt: skip
_FILES = (
    Parameter(
        "dtype", "choice", _OWN, choices=(_OWN, "float32", "uint8", "uint16"),
        doc="The results' type. float32 keeps everything. Values are never rescaled.",
    ),
    Parameter(
        "estimates", "choice", "auto", choices=("auto", "shared", "separate"),
        doc="Whether files share one estimate of noise and blur. With auto, calibrated files of "
        "one size, type and pixel size do.",
    ),
    Parameter(
        "group_by", "str", optional=True,
        doc="For a plate: the files of each group share their estimates. Type channel, or a "
        "regular expression that matches the channel's part of a name, such as _w(\\d).",
    ),
    LABELS,
    Parameter("residual", "bool", False, doc="Write the residual beside each result."),
    Parameter("extras", "bool", False, doc="Write the prior's maps and tables beside each result."),
    Parameter("overwrite", "bool", False, doc="Replace earlier results that are in the way."),
)  # fmt: skip


class Batch(Panel):
    """Runs one recipe over a folder."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Run", "Files that are done already are skipped.", "Stop")
        self.form, self.files = RecipeForm(self.events), Form(_FILES, self.events)
        self.top = Form(_TOP, self.events)
        self.load_button = load_button(self, self.form)
        self.log = QPlainTextEdit(readOnly=True)
        self.log.setFixedHeight(180)
        self.arrange(
            self.top,
            self.form.front,
            self.load_button,
            self.action,
            self.status,
            self.log,
            self.form,
            controls.Fold("Files", self.files),
        )
        self.log.hide()

    def run(self) -> None:
        """Start or resume the batch."""
        places, options = self.top.get(), self.files.get()
        if "images" not in places or "results" not in places:
            raise SrrError("choose a folder of images, and a folder for the results")
        options |= {
            "recipe": self.form.get(),
            "dtype": None if options["dtype"] == _OWN else options["dtype"],
        }
        self.log.clear()
        self.runner.start(
            lambda report: run_files(
                [places["images"]], places["results"], progress=report, **options
            ),
            self._finish,
        )

    def cancel(self) -> None:
        """Stop, keeping the files that are finished."""
        self.runner.cancel()
        self.status.display("Stopped. Run goes on from here.")

    def show_progress(self, update: BatchStep) -> None:
        """Show the progress, and what became of each file."""
        super().show_progress(update)
        if outcome := update.outcome:
            self.log.show()
            self.log.appendPlainText(f"{outcome.status}: {outcome.error or outcome.source.name}")
            for notice in outcome.notices:
                self.log.appendPlainText(f"    {notice}")

    def _finish(self, outcomes: list[Outcome]) -> None:
        counts = Counter(outcome.status for outcome in outcomes)
        told = ", ".join(
            f"{count} {status}" for status, count in sorted(counts.items(), reverse=True)
        )
        self.status.display(f"{told}.", "error" if counts["failed"] else "")
