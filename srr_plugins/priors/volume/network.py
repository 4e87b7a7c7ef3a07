"""The network that makes one volume of several Richardson-Lucy estimates.

Planes are its batch. All its convolutions are two-dimensional, which a CPU runs far faster.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from srr_plugins.learning.layers import Conv, rectify
from srr_plugins.priors.volume.features import CHANNELS, PSF_NUMBERS

_FINE, _COARSE = 32, 64
_MAX_VALUE = 12  # so that its sinh is finite


class Block(nn.Module):
    """A 3 x 3 convolution in each plane and three taps along z, added to their input."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.lateral, self.width, self.dilation = Conv(width, width, gain=1.4), width, dilation
        self.matrix = nn.Parameter(torch.randn(width, 3 * width) * 0.3 / math.sqrt(3 * width))

    def forward(self, planes: Tensor, volumes: int) -> Tensor:
        """Return the refined features of `volumes` volumes, whose planes follow one another."""
        hidden = rectify(self.lateral.forward(planes))
        width, (rows, cols) = self.width, hidden.shape[2:]
        lines = hidden.reshape(volumes, -1, width, rows * cols).transpose(1, 2)
        taps = self.matrix.view(width, 3, 1, width).permute(0, 3, 1, 2)
        mixed = functional.conv2d(lines, taps, None, 1, (self.dilation, 0), (self.dilation, 1))
        return planes + mixed.transpose(1, 2).reshape(-1, width, rows, cols)


class Network(nn.Module):
    """A U-Net with one level at half the resolution in y and x, and one at a quarter."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(PSF_NUMBERS, 64), nn.SiLU(), nn.Linear(64, _FINE + _COARSE)
        )
        self.stem, self.down = Conv(CHANNELS, _FINE, 4), Conv(_FINE, _COARSE, 2)
        self.up, self.head = Conv(_COARSE, 4 * _FINE, 1, 0.5), Conv(_FINE, 9, 3, 0.05)
        self.before = nn.ModuleList(Block(_FINE) for _ in range(2))
        self.middle = nn.ModuleList(Block(_COARSE, dilation) for dilation in (1, 2, 3, 1))
        self.after = nn.ModuleList(Block(_FINE) for _ in range(2))

    def forward(self, maps: Tensor, spread: Tensor, psf: Tensor) -> Tensor:
        """Return the volume less the features' level. `psf` has a row for each volume."""
        volumes, bias = len(psf), self.embed(psf.reshape(-1, PSF_NUMBERS))[..., None, None]
        if volumes > 1:
            bias = bias.repeat_interleave(len(maps) // volumes, 0)
        fine = self.stem.forward(maps) + bias[:, :_FINE]
        for block in self.before:
            fine = block(fine, volumes)
        coarse = self.down.forward(fine) + bias[:, _FINE:]
        for block in self.middle:
            coarse = block(coarse, volumes)
        fine = fine + functional.pixel_shuffle(self.up.forward(coarse), 2)
        for block in self.after:
            fine = block(fine, volumes)
        detail, gates = self.head.forward(fine).float().split([4, 5], 1)
        shares, axial, lateral = functional.interpolate(gates, scale_factor=2.0).split([3, 1, 1], 1)
        # Shares of the other estimates choose, in effect, where Richardson-Lucy stops.
        mixture = (shares * maps[:, 1:4]).sum(1, keepdim=True) / 2
        value = maps[:, :1] + mixture + functional.pixel_shuffle(detail, 2)
        light = spread * _sinh(value.clamp(-_MAX_VALUE, _MAX_VALUE))
        # Each plane was normalised by itself, so the last smoothing acts on intensities.
        along_z, across = _curvatures(light + spread * _sinh(maps[:, 7:] + 1), volumes)
        smoothed: Tensor = light + (0.03 + 0.1 * axial) * along_z + 0.05 * lateral * across
        return smoothed


def _sinh(value: Tensor) -> Tensor:
    grown = value.exp()  # ONNX Runtime vectorises this, and not its own Sinh.
    return (grown - 1 / grown) / 2


def _curvatures(planes: Tensor, volumes: int) -> tuple[Tensor, Tensor]:
    """Return the second difference along z, and the sum of those along y and x."""
    stack = planes.reshape(volumes, -1, *planes.shape[2:])

    def second(axis: int) -> Tensor:
        lead = (slice(None),) * axis
        before = torch.cat([stack[*lead, :1], stack[*lead, :-1]], axis)
        after = torch.cat([stack[*lead, 1:], stack[*lead, -1:]], axis)
        return (before + after - 2 * stack).reshape(planes.shape)

    return second(1), second(2) + second(3)
