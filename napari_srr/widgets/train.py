"""The Train widget."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_srr.forms import controls
from napari_srr.forms.components import ComponentForm, Form, ListEditor
from napari_srr.forms.layer_combo import LayerCombo
from napari_srr.layers.events import ViewerEvents
from napari_srr.runner import Report
from napari_srr.training import train_in_process
from napari_srr.widgets.panel import Panel
from napari_srr.widgets.plot import COLOURS, Plot
from srr_core import (
    Example,
    Parameter,
    SrrError,
    Step,
    TrainingStep,
    read_grey,
    registry,
)

_EXAMPLE = (
    Parameter(
        "images", "picture", choices=("open", "folder"),
        doc="A sharp layer, file or folder. Each plane is one example.",
    ),
    Parameter(
        "landmarks", "points", optional=True, choices=("layers",),
        doc="For a layer of one plane, if the prior needs them. Files have theirs beside them.",
    ),
)  # fmt: skip
_EXAMPLES = Parameter(
    "learn_from", "images", count=None, doc="Sharp images like those that the model is for."
)
_TOP = (
    Parameter("output", "path", choices=("save",), doc="The model file to write."),
    Parameter(
        "minutes",
        "float",
        10,
        least=0,
        doc="The time budget, with any earlier runs that this one resumes.",
    ),
)
_MORE = (
    Parameter(
        "scale", "float", optional=True, least=1, most=8,
        doc="Learn this one scale. With auto, all are learned.",
    ),
    Parameter(
        "noise", "float", optional=True, least=0,
        doc="Learn this noise, in the images' units. With auto, all levels are learned.",
    ),
    Parameter(
        "shrink", "int", 1, least=1,
        doc="Shrink noisy or soft originals by this factor first.",
    ),
    Parameter("seed", "int", 0, least=0, doc="Seeds the random choices."),
    Parameter(
        "degradation", "degradation", optional=True,
        doc="Learn this one degradation. With auto, all are learned.",
    ),
    Parameter("fresh", "bool", False, doc="Start from nothing, not from the prior's own model."),
    Parameter("overwrite", "bool", False, doc="Replace a finished model of the same name."),
)  # fmt: skip


class _ExampleForm(Form):
    """One source of examples, with a row for landmarks while it is a layer."""

    def __init__(self, events: ViewerEvents) -> None:
        self.images, self.landmarks = (LayerCombo(field, events) for field in _EXAMPLE)
        super().__init__(_EXAMPLE, events, images=self.images, landmarks=self.landmarks)
        self.landmarks.frame = lambda: self.images.choice
        self.images.changed.connect(self._update)

    def get(self) -> Any:
        layer = self.images.choice
        if not isinstance(layer, Layer):
            return self.images.get()
        if self.landmarks.choice is not None and layer.ndim > 2:
            raise SrrError(f"landmarks need a layer of one plane; split the stack {layer.name}")
        return _planes(layer.name, self.images.get(), layer.ndim - 2, self.landmarks.get())

    def set(self, value: Any) -> None:
        self.images.set(value)

    def _update(self) -> None:
        self.show_row("landmarks", isinstance(self.images.choice, Layer))


def _planes(name: str, data: Any, leading: int, points: Any) -> Iterator[Example]:
    for index in np.ndindex(data.shape[:leading]):
        yield Example(f"{name} {list(index) or ''}".strip(), read_grey(data[index]), None, points)


class Train(Panel):
    """Learns a model for any prior that can."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(
            napari_viewer, "Train", "A stopped training goes on where it ended.", "Stop"
        )
        able = [n for n, cls in registry().classes("prior").items() if hasattr(cls, "train")]
        prior = Parameter("prior", "prior", choices=tuple(able) or ("",), doc="What learns.")
        self.prior = ComponentForm(prior, self.events)
        self.examples = ListEditor(lambda: _ExampleForm(self.events), _EXAMPLES, least=1, wide=True)
        self.examples.set(None)
        self.top = Form(
            [prior, _EXAMPLES, *_TOP], self.events, prior=self.prior, learn_from=self.examples
        )
        self.more, self.figures = Form(_MORE, self.events), controls.Note()
        self.plot = Plot()
        self._losses: list[tuple[float, float]] = []
        self._verdict = ""
        self._saving = controls.timer(self, 50, self._on_saved)
        self.arrange(
            self.top,
            controls.Fold("Options", self.more),
            self.action,
            self.status,
            self.plot,
            self.figures,
        )

    def run(self) -> None:
        """Start or resume the training."""
        options = self.top.get() | self.more.get()
        prior, sources, output = (
            options.pop(key, None) for key in ("prior", "learn_from", "output")
        )
        if not sources or not output:
            raise SrrError("choose images to learn from, and a name for the model file")
        images = (item for s in sources for item in (s if isinstance(s, Iterator) else [s]))
        self._losses = []
        self.figures.display("")
        self._verdict = ""
        self.plot.draw({})
        self.status.display("Preparing…")

        def work(report: Report) -> None:
            train_in_process(report, prior, images=list(images), output=output, **options)

        self.runner.start(
            work,
            lambda _: self.status.display(
                f"Wrote {output}. {self._verdict} Give it as the prior's model in Super-resolve."
            ),
        )

    def cancel(self) -> None:
        """Stop at the next step, which saves the model so far."""
        self.runner.cancel()
        self.run_button.setEnabled(False)
        self.status.display("Stopping…")
        self._saving.start()

    def show_progress(self, update: TrainingStep) -> None:
        """Show the progress, the loss and the latest scores."""
        super().show_progress(Step(int(100 * update.done), 100))
        self._verdict = update.verdict
        if update.loss is not None:
            self._losses.append((100 * update.done, update.loss))
            self.plot.draw(
                {"loss": (COLOURS[0], np.array(self._losses[:: len(self._losses) // 2000 + 1]))},
                "loss, by % done",
            )
        if update.figures:
            self.figures.display(
                "\n".join(f"{name}: {value:.2f}" for name, value in update.figures.items())
            )

    def _on_saved(self) -> None:
        if not self.runner.working:
            self._saving.stop()
            self.run_button.setEnabled(True)
            if error := self.runner.late_error:
                self.fail(error)
            else:
                saved = " The model so far is saved, and Train goes on from here."
                self.status.display("Stopped." + saved * bool(self._losses))
