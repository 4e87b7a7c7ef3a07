"""The layers of which the small networks are built, and their export to ONNX."""

import io
import math
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from srr_core import Array


class Conv(nn.Module):
    """A convolution whose kernel is stored as a matrix, which is what Muon optimises.

    It has no bias: with one, most rectifiers drift out of range in training and never return.
    """

    def __init__(self, inputs: int, outputs: int, side: int = 3, gain: float = 1.0) -> None:
        super().__init__()
        self.side = side
        fan = side * side * inputs
        self.matrix = nn.Parameter(torch.randn(outputs, fan) * gain / math.sqrt(fan))

    def forward(self, image: Tensor) -> Tensor:
        """Convolve, keeping the size, or halving it if the kernel is 2 x 2."""
        stride, padding = 2 - self.side % 2, (self.side - 1) // 2
        return functional.conv2d(image, self.kernel(), None, stride, padding)

    def kernel(self) -> Tensor:
        """Return the matrix as (output, input, row, column)."""
        return self.matrix.view(len(self.matrix), self.side, self.side, -1).permute(0, 3, 1, 2)


class Block(nn.Module):
    """Two convolutions around a rectifier, added to their input."""

    def __init__(self, width: int, between: int | None = None) -> None:
        super().__init__()
        between = between or width
        self.first, self.second = Conv(width, between, gain=1.4), Conv(between, width, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        """Return the refined features."""
        return features + self.second.forward(rectify(self.first.forward(features)))


def rectify(features: Tensor) -> Tensor:
    """Apply the leaky rectifier."""
    return functional.leaky_relu(features, 0.1)


def channels_last(features: Tensor) -> Tensor:
    """Store the channels last, the layout in which a CPU trains fastest."""
    return features.contiguous(memory_format=torch.channels_last)


def mixed_precision(training: bool) -> torch.autocast:
    """Train in bfloat16 where the processor has it, which doubles the speed."""
    native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, enabled=training and native)


def export(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], batched: Sequence[str] = ()
) -> Array:
    """Return a module as the bytes of an ONNX graph that takes images of any size.

    The inputs that `batched` names may hold any number of them.
    """
    axes = {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in [*inputs, *outputs]}
    for name in [*batched, *outputs] if batched else ():
        axes[name][0] = "images"
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a fraction of the time, and writes no source paths.
        torch.onnx.export(
            module, tuple(inputs.values()), graph, input_names=list(inputs),  # type: ignore[arg-type]
            output_names=outputs, dynamic_axes=axes, opset_version=17, dynamo=False,
        )  # fmt: skip
    return np.frombuffer(graph.getvalue(), np.uint8)
