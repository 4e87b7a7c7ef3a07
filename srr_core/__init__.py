"""Super-resolution: the interfaces, the pipeline, and the public calls.

Names load on first use, so that `srr --help` and napari's plugin discovery stay quick.
`__init__.pyi` lists them.
"""

import lazy_loader

from srr_core.runtime.interrupts import uninterrupted

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("napari-srr")
    with uninterrupted():
        globals()[name] = value = _load(name)
    return value
