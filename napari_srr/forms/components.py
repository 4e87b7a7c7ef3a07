"""Forms made from the descriptions of fields, so that no component needs code of its own."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFormLayout, QHBoxLayout, QLabel, QWidget

from napari_srr.forms import controls
from napari_srr.forms.editors import AUTO, Editor, Location, Number, Plain
from napari_srr.forms.layer_combo import LayerCombo
from napari_srr.layers.events import ViewerEvents
from srr_core import Parameter, SrrError, parameters, registry

STACKING = "Stack another prior on this one: their terms are added."
_KINDS = ("degradation", "prior", "solver", "source")
_LABEL_WIDTH = 72


def editor_for(parameter: Parameter, events: ViewerEvents) -> Editor:
    """Return an editor that suits a field."""
    if parameter.type in ("int", "float"):
        return Number(parameter)
    if parameter.count != 1:
        one = replace(parameter, count=1, optional=False, default=None, required=True)
        return ListEditor(lambda: editor_for(one, events), parameter)
    if parameter.type == "prior":  # Wherever one prior fits, so does a sum of them.
        return Priors(parameter, events)
    if parameter.type in _KINDS:
        return ComponentForm(parameter, events)
    if parameter.type in ("picture", "mask", "points", "fine points"):
        return LayerCombo(parameter, events)
    if parameter.type in ("path", "model"):
        return Location(parameter)
    return Plain(parameter, _title(parameter.name))


def _title(name: str) -> str:
    words = ["PSF" if word == "psf" else word for word in name.split("_")]
    return " ".join([words[0][:1].upper() + words[0][1:], *words[1:]])


def _tip(parameter: Parameter) -> str:
    sentences, default = [parameter.doc], parameter.default
    if parameter.limits:
        sentences.append(f"{parameter.limits.capitalize()}.")
    if type(default) in (int, float, str):
        sentences.append(f"Default: {default}.")
    return " ".join(sentences)


class Form(Editor):
    """A labelled editor for each parameter. Its value maps their names to their values."""

    wide = True

    def __init__(
        self, fields: Sequence[Parameter], events: ViewerEvents, **editors: Editor
    ) -> None:
        super().__init__()
        self._fields = fields
        self.editors = {p.name: editors.get(p.name) or editor_for(p, events) for p in fields}
        self._layout = QFormLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(5)
        self._layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for field in fields:
            self._add_row(field, self.editors[field.name])
            if field.name not in editors or field.default is not None:
                self.editors[field.name].set(field.default)
            self.editors[field.name].changed.connect(self.changed)
        for name, editor in self.editors.items():
            if name.startswith("reference_") and isinstance(editor, LayerCombo):
                editor.frame = self._first_picture

    def get(self) -> dict[str, Any]:
        """Return the values. One that is needed and not given is left out, for the core to name."""
        values = {p: self.editors[p].get() for p in self.editors}
        optional = {p.name for p in self._fields if p.optional}
        return {name: v for name, v in values.items() if v is not None or name in optional}

    def set(self, value: Mapping[str, Any]) -> None:
        """Show these values, and the defaults of all others."""
        if unknown := [key for key in value if key not in self.editors]:
            raise SrrError(f"there is no parameter {unknown[0]!r}; remove it from the recipe")
        for field in self._fields:
            self.editors[field.name].set(value.get(field.name, field.default))

    @property
    def untouched(self) -> bool:
        """Whether all fields, which must be plain values, have their defaults."""
        return all(self.editors[field.name].get() == field.default for field in self._fields)

    def show_row(self, name: str, visible: bool) -> None:
        """Show or hide one parameter."""
        self._layout.setRowVisible(self.editors[name], visible)

    def _add_row(self, field: Parameter, editor: Editor) -> None:
        controls.explain(editor, _tip(field))
        if isinstance(editor, Plain) and editor.wide:
            self._layout.addRow(editor)
            return
        label = QLabel(_title(field.name), wordWrap=True)
        controls.explain(label, _tip(field))
        if editor.wide:
            editor.setContentsMargins(12, 0, 0, 0)
            self._layout.addRow(label)
            self._layout.addRow(editor)
        else:
            label.setFixedWidth(_LABEL_WIDTH)
            self._layout.addRow(label, editor)

    def _first_picture(self) -> Any:
        combos = [
            combo for combo in self.findChildren(LayerCombo) if combo.parameter.type == "picture"
        ]
        return combos[0].choice if combos and isinstance(combos[0].choice, Layer) else None


class Variants(Editor):
    """A choice among named alternatives, each with a summary and a form that keeps its values."""

    wide = True

    def __init__(
        self,
        variants: Mapping[str, tuple[str, Sequence[Parameter]]],
        events: ViewerEvents,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        self._variants, self._events = variants, events
        self._forms: dict[str, Form] = {}
        self.box, self.summary = controls.Dropdown(), controls.Note(tone="hint")
        for index, (name, (summary, _)) in enumerate(variants.items()):
            self.box.addItem((labels or {}).get(name, name), name)
            self.box.setItemData(index, controls.tooltip(summary), Qt.ItemDataRole.ToolTipRole)
        self.restore = controls.button("↺", "Restore the defaults", lambda: self.form.set({}))
        self.heading = QHBoxLayout()
        self.heading.addWidget(self.box)
        self.heading.addWidget(self.restore)
        self._layout = controls.column(self, self.summary)
        self._layout.insertLayout(0, self.heading)
        self.box.currentTextChanged.connect(self._show)
        self._show()

    @property
    def name(self) -> str:
        """The chosen alternative."""
        return str(self.box.currentData())

    @property
    def form(self) -> Form:
        """The chosen alternative's parameters."""
        return self._forms[self.name]

    def choose(self, name: str, values: Mapping[str, Any]) -> None:
        """Show one alternative with these values."""
        if name not in self._variants:
            raise SrrError(f"{name} cannot be used here; choose from {', '.join(self._variants)}")
        self.box.setCurrentIndex(self.box.findData(name))
        self.form.set(values)

    def _show(self) -> None:
        summary, fields = self._variants[self.name]
        if self.name not in self._forms:
            self._forms[self.name] = Form(fields, self._events)
            self._layout.addWidget(self.form)
            self.form.changed.connect(self.changed)
        for form in self._forms.values():
            form.setVisible(form is self.form and bool(fields))
        self.restore.setEnabled(bool(fields))
        self.summary.display(summary, "hint")
        controls.settle(self)
        self.changed.emit()


class ComponentForm(Variants):
    """Any installed component of one kind, or those that the parameter's `choices` name."""

    def __init__(
        self, parameter: Parameter, events: ViewerEvents, labels: Mapping[str, str] | None = None
    ) -> None:
        variants: dict[str, tuple[str, Sequence[Parameter]]] = {}
        if parameter.optional:
            variants[AUTO] = ("", ())
        classes: Mapping[str, Any] = registry().classes(parameter.type)
        if parameter.default == AUTO and AUTO not in classes:
            usual = parameters(registry().lookup(parameter.type, AUTO))
            variants[AUTO] = (parameter.doc, [field for field in usual if field.name == "strength"])
        for name, cls in classes.items():
            if name in parameter.choices or not parameter.choices:
                summary = inspect.cleandoc(cls.__doc__ or "").split("\n\n")[0]
                variants[name] = (" ".join(summary.replace("`", "").split()), parameters(cls))
        variants = variants or {AUTO: (f"No {parameter.type} is installed.", ())}
        labelled = {name: variants[name] for name in labels or () if name in variants}
        super().__init__(labelled | variants, events, labels)
        self._optional = parameter.optional
        self._kind = parameter.type

    def get(self) -> Any:
        """Return the component's spec."""
        spec = {"name": self.name, **self.form.get()}
        if self.name == AUTO and self.form.untouched:
            return None if self._optional else AUTO
        return spec

    def set(self, value: Any) -> None:
        """Show a spec or an instance."""
        if value is None:
            self.choose(self.box.itemData(0), {})
        elif self.box.findData(AUTO) >= 0 and _names_auto(value):
            fields = value if isinstance(value, Mapping) else {}
            self.choose(AUTO, {key: item for key, item in fields.items() if key != "name"})
        else:
            cls, given = registry().unpack(self._kind, value)
            self.choose(cls.name, given)


def _names_auto(spec: Any) -> bool:
    name = spec.get("name") if isinstance(spec, Mapping) else spec
    return isinstance(name, str) and name == AUTO


class ListEditor(Editor):
    """A list of editors of one sort, to which users add and from which they remove."""

    def __init__(
        self, make: Callable[[], Editor], parameter: Parameter, least: int = 0, wide: bool = False
    ) -> None:
        super().__init__()
        self._make, self._parameter = make, parameter
        self._least = parameter.count if parameter.count not in (None, 1) else least
        self.wide = wide or parameter.type in _KINDS
        self._rows: dict[Editor, tuple[QWidget, QWidget]] = {}
        noun = f" {parameter.type}" if self.wide else ""
        self._more = controls.button(f"Add{noun}", parameter.doc, self.add)
        self._layout = controls.column(self)
        self._layout.addWidget(self._more, alignment=Qt.AlignmentFlag.AlignLeft)
        self._tidy()

    @property
    def editors(self) -> list[Any]:
        """The editors, in order."""
        return list(self._rows)

    def add(self, value: Any = None) -> None:
        """Add one more."""
        editor = self._make()
        editor.set(value)
        editor.changed.connect(self.changed)
        less = controls.button("×", "Remove", lambda: self._remove([editor]))
        if isinstance(editor, Variants):
            editor.heading.addWidget(less)
        self._rows[editor] = (
            editor if isinstance(editor, Variants) else controls.row(editor, less),
            less,
        )
        self._layout.insertWidget(len(self._rows) - 1, self._rows[editor][0])
        self._tidy()

    def get(self) -> Any:
        """Return the values that are given."""
        values = [value for editor in self._rows if (value := editor.get()) is not None]
        return values if values or not self._parameter.optional else None

    def set(self, value: Any) -> None:
        """Show a list of values, or one."""
        values = list(value) if isinstance(value, list | tuple) else [value] * (value is not None)
        self._remove(self.editors)
        for item in values + [None] * ((self._least or 0) - len(values)):
            self.add(item)

    def _remove(self, editors: Iterable[Editor]) -> None:
        for editor in editors:
            widget = self._rows.pop(editor)[0]
            widget.hide()
            widget.deleteLater()
        self._tidy()

    def _tidy(self) -> None:
        self._more.setVisible(self._parameter.count in (None, 1))
        for _, less in self._rows.values():
            less.setVisible(len(self._rows) > (self._least or 0))
        controls.settle(self)
        self.changed.emit()


class Priors(ListEditor):
    """One prior, or several whose terms are added."""

    def __init__(self, parameter: Parameter, events: ViewerEvents, more: str = STACKING) -> None:
        super().__init__(lambda: ComponentForm(parameter, events), parameter, least=1)
        controls.explain(self._more, more)
        self.changed.connect(self._offer_more)

    def _offer_more(self) -> None:
        self._more.setVisible(
            not (self._parameter.optional and self.editors and self.editors[0].name == AUTO)
        )

    def get(self) -> Any:
        """Return a spec, or a list of them."""
        specs = super().get()
        return specs[0] if specs and len(specs) == 1 else specs

    def set(self, value: Any) -> None:
        """Show a prior, a list of them, or their sum."""
        super().set(getattr(value, "priors", value))
