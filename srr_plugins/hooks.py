"""The entry point that registers the built-in components."""

from collections.abc import Callable, Mapping
from typing import Any

from srr_core import Component, FileFormat, Observation, hookimpl
from srr_plugins.degradations.bicubic import Bicubic
from srr_plugins.degradations.camera import Camera
from srr_plugins.degradations.kernel import Kernel
from srr_plugins.degradations.microscope import Microscope
from srr_plugins.formats import FORMATS
from srr_plugins.presets import PRESETS
from srr_plugins.priors.clone.prior import Clone
from srr_plugins.priors.face.prior import Aam, Face
from srr_plugins.priors.gcrf.prior import Gcrf
from srr_plugins.priors.robust import Lorentzian, Robust, Tikhonov, Welsch
from srr_plugins.priors.volume.prior import Volume
from srr_plugins.solvers.cg import ConjugateGradient
from srr_plugins.solvers.chebyshev import Chebyshev
from srr_plugins.solvers.fourier import Fourier
from srr_plugins.solvers.gradient import GradientDescent
from srr_plugins.solvers.richardson_lucy import Flat, RichardsonLucy
from srr_plugins.sources.folder import FolderSource
from srr_plugins.sources.image import ImageSource
from srr_plugins.sources.mean_face import MeanFace


@hookimpl
def srr_components() -> list[type[Component]]:
    """Return the built-in components."""
    return [
        Camera,
        Kernel,
        Microscope,
        Bicubic,
        Gcrf,
        Volume,
        Clone,
        Face,
        Aam,
        Tikhonov,
        Welsch,
        Lorentzian,
        Robust,
        Flat,
        Chebyshev,
        ConjugateGradient,
        GradientDescent,
        Fourier,
        RichardsonLucy,
        ImageSource,
        FolderSource,
        MeanFace,
    ]


@hookimpl
def srr_formats() -> list[FileFormat]:
    """Return the built-in formats that need the extra `formats`."""
    return FORMATS


@hookimpl
def srr_fusion() -> Callable[..., object]:
    """Return what registers and weighs frames."""
    return _fusion


def _fusion(frames: Mapping[int, Observation]) -> object:
    from srr_plugins.fusion.fused import Fusion  # It is slow to import, and most runs do without.

    return Fusion(frames)


@hookimpl
def srr_defaults() -> dict[str, str]:
    """Return the components that serve when the user names none."""
    return {
        "degradation": Camera.name,
        "optical degradation": Microscope.name,
        "prior": Gcrf.name,
        "volume prior": Volume.name,
        "solver": Chebyshev.name,
        "baseline solver": RichardsonLucy.name,
        "measured degradation": Kernel.name,
        "simple prior": Tikhonov.name,
        "reference prior": Clone.name,
        "image source": ImageSource.name,
        "folder source": FolderSource.name,
    }


@hookimpl
def srr_presets() -> Mapping[str, Mapping[str, Any]]:
    """Return the thesis's protocols."""
    return PRESETS
