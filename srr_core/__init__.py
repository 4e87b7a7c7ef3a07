"""Single-frame super-resolution: the interfaces, the pipeline, and the public calls.

Names load on first use, so that `srr --help` and napari's plugin discovery stay quick.
`__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
