"""What trainable priors share. These modules need PyTorch, from the extra `train`."""

from importlib.util import find_spec

from srr_core import SrrError


def require_training() -> None:
    """Say what to install, unless the modules of this package can be imported."""
    if not (find_spec("torch") and find_spec("onnx")):
        raise SrrError("Training needs PyTorch and ONNX: install napari-srr's extra 'train'.")
