"""A whole trained model, and its file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import QhullError

from srr_core import Array, SrrError
from srr_plugins.modelfile import SHIPPED, load_model, locate, save_model
from srr_plugins.priors.face.appearance import Appearance
from srr_plugins.priors.face.cascade import CoarseFrame
from srr_plugins.priors.face.shapes import is_shape
from srr_plugins.priors.face.subspaces import Subspaces

_KIND = "aam"
_LAYOUT = 1  # of the arrays, which also depend on this package's frame size and features
# Each array's NumPy kind, then a letter for each axis. Axes with one letter have one length.
_ARRAYS = {
    "mean": "cL", "modes": "cLS", "texture": "fhw", "basis": "ihwT", "steps": "fT",
    "roughness": "fhw", "symmetric": "b", "decimation": "fCL", "shape_axes": "fDA",
    "shape_bias": "fA", "shape_covariance": "fAA", "texture_axes": "fIB", "texture_bias": "fB",
    "texture_covariance": "fBB", "joint_axes": "fPJ", "joint_spreads": "fJ", "updates": "fNFD",
    "kept": "bK", "in_image": "cL", "in_window": "cW",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Model:
    """All that was learned of one kind of object. It holds nothing of any single example."""

    appearance: Appearance
    subspaces: Subspaces
    updates: Array
    """The matrices of Procedure 1."""
    kept: Array
    """For each landmark of the annotation scheme, whether the model uses it."""
    in_image: Array
    """The usual landmarks, as shares of the image's height and width."""
    in_window: Array
    """The usual landmarks, in a face detector's window of side 1 around 0. Empty if not faces."""

    @cached_property
    def frame(self) -> CoarseFrame:
        """The coarse frame."""
        return CoarseFrame(self.appearance)

    def save(self, path: Path, card: dict[str, Any]) -> None:
        """Write the model, with its basis rounded to 8 bits."""
        arrays = {
            field.name: np.asarray(getattr(part, field.name))
            for part in (self.appearance, self.subspaces, self)
            for field in fields(part)
            if field.name not in ("appearance", "subspaces")
        }
        steps = np.maximum(np.abs(self.appearance.basis).max((0, 1)) / 127, 1e-12)
        arrays |= {"steps": steps, "basis": np.rint(self.appearance.basis / steps).astype(np.int8)}
        arrays["updates"] = self.updates.astype(np.float16)
        save_model(path, _KIND, {"layout": _LAYOUT, **card}, arrays)


def open_model(model: str | Path) -> Model:
    """Return a model, which each process loads once for as long as its file stays the same."""
    path = locate(model, _KIND)
    return _read(path, path.stat().st_mtime_ns)


@contextmanager
def naming_damage(model: str | Path) -> Iterator[None]:
    """Report a numerical failure under a user's model as damage. Its values can be anything."""
    try:
        yield
    except (ValueError, TypeError, ArithmeticError, QhullError) as error:
        path = locate(model, _KIND)
        if isinstance(error, SrrError) or path.parent == SHIPPED:
            raise
        cause = str(error).partition("\n")[0]
        raise SrrError(f"{path.name} is damaged: it cannot be fitted ({cause:.80}).") from error


@lru_cache(2)
def _read(path: Path, modified: int) -> Model:
    header, arrays = load_model(path, _KIND)
    if header.get("layout") != _LAYOUT:
        raise SrrError(f"{path.name} comes from another version of napari-srr: train it again.")
    if not _consistent(arrays):
        raise SrrError(f"{path.name} is damaged: its arrays do not fit together.")
    arrays["basis"] = arrays["basis"] * arrays.pop("steps").astype(np.float32)
    arrays["updates"] = arrays["updates"].astype(np.float32)
    return Model(_taken(Appearance, arrays), _taken(Subspaces, arrays), **arrays)


def _consistent(arrays: dict[str, Array]) -> bool:
    """Check types and sizes against `_ARRAYS`, as the compiled loops do not check their indices."""
    sizes: dict[str, int] = {}
    for name, layout in _ARRAYS.items():
        kind, axes = layout[0], layout[1:]
        array = arrays.get(name, np.empty(0, "S"))
        if array.dtype.kind != kind or array.ndim != len(axes) or not np.isfinite(array).all():
            return False
        if any(sizes.setdefault(a, n) != n for a, n in zip(axes, array.shape, strict=True)):
            return False
    return (
        len(arrays) == len(_ARRAYS)
        and min(sizes["h"], sizes["w"]) > 1
        and (sizes["W"] == 0 or (sizes["W"] == sizes["L"] and is_shape(arrays["in_window"])))
        and sizes["L"] == arrays["kept"].sum()
        and sizes["P"] == sizes["S"] + sizes["T"]
        and sizes["D"] == 2 * sizes["C"]
        and is_shape(arrays["mean"])
    )


def _taken(part: Any, arrays: dict[str, Array]) -> Any:
    return part(**{field.name: arrays.pop(field.name) for field in fields(part)})
