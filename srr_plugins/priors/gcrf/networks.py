"""The regressors, written once in PyTorch and exported to ONNX round by round.

A round maps (estimate, back-projected residual, conditioning maps, memory) to (start, weights,
memory). The first round's memory is the description of the camera.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from srr_plugins.learning.layers import Block, Conv, channels_last, mixed_precision, rectify
from srr_plugins.priors.gcrf import chroma
from srr_plugins.priors.gcrf.architectures import ARCHITECTURES
from srr_plugins.priors.gcrf.conditioning import (
    CAMERA_NUMBERS,
    CONTRAST,
    DATA_WEIGHT,
    MAP_CHANNELS,
    RATIO,
    RESIDUAL_GAIN,
    TRANSFER_NUMBERS,
)

_WIDTH = 32
_PLAIN = MAP_CHANNELS - RATIO
MIN_IDENTITY = 0.004  # of the data's weight; it keeps every solve well posed


def _channel(maps: Tensor, index: int) -> Tensor:
    return maps[:, index : index + 1]


class Stem(nn.Module):
    """Turns the camera's description and the maps into the first memory."""

    def __init__(self) -> None:
        super().__init__()
        self.camera = nn.Sequential(
            nn.Conv2d(CAMERA_NUMBERS, 64, 1), nn.SiLU(), nn.Conv2d(64, _WIDTH, 1)
        )
        self.maps = nn.Conv2d(_PLAIN, _WIDTH, 1, bias=False)

    def forward(self, maps: Tensor, camera: Tensor) -> Tensor:
        """Return features at half the output's resolution."""
        features: Tensor = self.maps(channels_last(maps[:, RATIO:])) + self.camera(camera)
        return features


class CascadeRound(nn.Module):
    """A two-level network that proposes a better image, and how firmly to hold to it."""

    def __init__(self, first: bool) -> None:
        super().__init__()
        self.stem = Stem() if first else None
        self.look = nn.Parameter(torch.randn(_WIDTH, 4, 3, 3) / 8)
        self.listen = Conv(4, _WIDTH, gain=0.3)
        self.enter = Conv(_WIDTH, _WIDTH // 2, gain=1.2)
        self.down, self.coarse = Conv(_WIDTH // 2, 2 * _WIDTH, 2), Block(2 * _WIDTH, _WIDTH)
        self.up, self.fine = Conv(2 * _WIDTH, _WIDTH, 1, gain=0.3), Block(_WIDTH)
        self.head = Conv(_WIDTH, 16, gain=0.05)

    def forward(
        self, estimate: Tensor, residual: Tensor, maps: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the target image, the weights of its terms, and the next memory."""
        contrast = _channel(maps, CONTRAST)
        # Kernels that sum to zero are blind to the offset. They need float32, the rest does not.
        look = self.look - self.look.mean((1, 2, 3), keepdim=True)
        padded = functional.pad(estimate, (2, 2, 2, 2), "replicate")
        structure = _on_blocks(padded, look, 0) * (1 / contrast)
        with mixed_precision(self.training):
            gain = functional.interpolate(_channel(maps, RESIDUAL_GAIN), scale_factor=2)
            misfit = _on_blocks(residual * gain, self.listen.kernel(), 1)
            known = self.stem.forward(maps, memory) if self.stem else memory
            known = known + structure.to(misfit.dtype)
            if torch.onnx.is_in_onnx_export():
                # This changes no value, but has ONNX Runtime keep later sums in its fast layout.
                known = functional.avg_pool2d(known, 1)
            features = misfit + known
            hidden = rectify(self.enter.forward(features))
            coarse = self.up.forward(self.coarse.forward(self.down.forward(hidden)))
            features = self.fine.forward(features + functional.interpolate(coarse, scale_factor=2))
            out = self.head.forward(features)
        out = out.float().contiguous()
        share = torch.sigmoid(out[:, 4:] + (4 * _channel(maps, RATIO) - 6))
        floor = torch.tensor([MIN_IDENTITY] * 4 + [0.0] * 8).view(12, 1, 1)
        most = torch.tensor([12.0] * 4 + [3.0] * 8).view(12, 1, 1)
        weights = (floor + most * share) * _channel(maps, DATA_WEIGHT)
        target = estimate + _unblocked(out[:, :4] * (contrast / 4))
        return target, _unblocked(weights), features


def _on_blocks(image: Tensor, kernel: Tensor, padding: int) -> Tensor:
    """Convolve an image whose 2 x 2 blocks count as four channels, in the form that is fastest."""
    if torch.onnx.is_in_onnx_export():
        spread = functional.pixel_shuffle(kernel, 2).detach()
        return functional.conv2d(image, spread, stride=2, padding=2 * padding)
    blocks = channels_last(functional.pixel_unshuffle(image, 2))
    return functional.conv2d(blocks, kernel, padding=padding)


def _unblocked(blocks: Tensor) -> Tensor:
    """Shuffle each four channels into 2 x 2 blocks, in two moves that ONNX Runtime makes fast."""
    batch, _, rows, cols = blocks.shape
    pairs = blocks.reshape(-1, 2, rows * cols).transpose(1, 2)
    return (
        pairs.reshape(-1, 2, rows, 2 * cols).transpose(1, 2).reshape(batch, -1, 2 * rows, 2 * cols)
    )


class Uncertainty(nn.Module):
    """Reads the last round's memory for each pixel's standard deviation."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.maps = Conv(_WIDTH, 16, gain=0.5), nn.Conv2d(_PLAIN, 16, 1)
        self.block, self.last = Block(16), Conv(16, 4, 1, gain=0.1)

    def forward(self, maps: Tensor, memory: Tensor) -> Tensor:
        """Return the standard deviation on the output grid."""
        with mixed_precision(self.training):
            hidden = self.first.forward(memory) + self.maps(channels_last(maps[:, RATIO:]))
            out = self.last.forward(rectify(self.block.forward(hidden)))
        spread = (out.float() - 1).clamp(-8, 4).exp() * _channel(maps, CONTRAST)
        return _unblocked(spread)


class LinearRound(nn.Module):
    """The thesis's (4.24): weights are the exponential of a mix of edge and bar responses."""

    def __init__(self) -> None:
        super().__init__()
        self.bank = _edges_and_bars()
        terms = len(ARCHITECTURES["linear"].filters)
        self.mix = nn.Conv2d(len(self.bank), terms, 1, bias=False)
        self.camera, self.ratio = (
            nn.Conv2d(TRANSFER_NUMBERS, terms, 1),
            nn.Conv2d(1, terms, 1, bias=False),
        )
        for layer, value in ((self.mix, -0.1), (self.camera, 0.0), (self.ratio, 2.5)):
            nn.init.constant_(layer.weight, value)

    def forward(
        self, estimate: Tensor, residual: Tensor, maps: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the estimate as it is, the weights, and the camera's description again."""
        padded = functional.pad(estimate, (5, 5, 5, 5), "replicate")
        fine = functional.interpolate(maps[:, : RATIO + 1], scale_factor=2)
        responses = functional.conv2d(padded, self.bank).abs()
        exponent = self.mix(responses) * (4 / _channel(fine, CONTRAST))
        exponent = exponent + self.ratio(_channel(fine, RATIO) - 1) + self.camera(memory)
        weights = (exponent.clamp(max=3).exp() + 1e-4) * _channel(fine, DATA_WEIGHT)
        return estimate, weights, memory


def _edges_and_bars() -> Tensor:
    """Return first and second derivatives of elongated Gaussians: 4 orientations, 2 widths."""
    rows, cols = torch.meshgrid(*[torch.arange(-5.0, 6)] * 2, indexing="ij")
    bank = []
    for width, length in ((0.7, 1.4), (1.5, 2.4)):
        for angle in torch.arange(4) * math.pi / 4:
            across = (cols * angle.cos() + rows * angle.sin()) / width
            along = (rows * angle.cos() - cols * angle.sin()) / length
            bell = torch.exp(-(across**2 + along**2) / 2)
            for shape in (across, across**2):
                kernel = bell * (shape - (bell * shape).sum() / bell.sum())
                bank.append(kernel / kernel.abs().sum())
    return torch.stack(bank)[:, None]


class Regressor(nn.Module):
    """All rounds of one design."""

    def __init__(self, design: str) -> None:
        super().__init__()
        self.design, cascade = design, design != "linear"
        count = ARCHITECTURES[design].rounds
        self.rounds = nn.ModuleList(
            CascadeRound(k == 0) if cascade else LinearRound() for k in range(count)
        )
        self.doubt = Uncertainty() if cascade else None


class Chroma(nn.Module):
    """The network of `chroma.restore`."""

    def __init__(self) -> None:
        super().__init__()
        self.camera = nn.Sequential(
            nn.Conv2d(CAMERA_NUMBERS, 64, 1), nn.SiLU(), nn.Conv2d(64, _WIDTH, 1)
        )
        self.enter, self.first = Conv(chroma.FEATURES, _WIDTH, 2), Block(_WIDTH, _WIDTH // 2)
        self.down, self.coarse = Conv(_WIDTH, 2 * _WIDTH, 2), Block(2 * _WIDTH, _WIDTH)
        self.up, self.fine = Conv(2 * _WIDTH, _WIDTH, 1, gain=0.3), Block(_WIDTH, _WIDTH // 2)
        self.head = Conv(_WIDTH, 32, gain=0.1)

    def forward(self, maps: Tensor, camera: Tensor) -> Tensor:
        """Return the change to the chroma, its slope against the luma, and its deviation."""
        with mixed_precision(self.training):
            features = self.enter.forward(channels_last(maps[:, : chroma.FEATURES]))
            features = self.first.forward(features + self.camera(camera))
            coarse = self.up.forward(self.coarse.forward(self.down.forward(features)))
            features = self.fine.forward(features + functional.interpolate(coarse, scale_factor=2))
            out = self.head.forward(features)
        out, contrast = _unblocked(out.float().contiguous()), _channel(maps, chroma.CONTRAST)
        # The first five channels of the input are bands, each of which gets its own gain.
        change = (out[:, :5] * maps[:, :5]).sum(1, keepdim=True) / 2
        change = (change + _channel(out, 5) / 8) * contrast
        ratio = contrast / _channel(maps, chroma.LUMA_CONTRAST)
        slope = _channel(maps, chroma.SLOPE) / 2 + _channel(out, 6) * ratio / 2
        sigma = (_channel(out, 7) - 1).clamp(-8, 4).exp() * contrast
        return torch.cat([change, slope, sigma], 1)
