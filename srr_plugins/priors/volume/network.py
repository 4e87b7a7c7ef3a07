"""The network that makes one volume of several Richardson-Lucy estimates.

Planes are its batch. All its convolutions are two-dimensional, which a CPU runs far faster.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from srr_plugins.learning.layers import Conv, channels_last, rectify
from srr_plugins.priors.volume.features import CHANNELS, GATED, PSF_NUMBERS

_WIDTHS = _FINE, _MIDDLE, _COARSE = 24, 64, 96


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
    """A U-Net whose levels have voxels of 1 x 2 x 2, 2 x 4 x 4 and 2 x 8 x 8."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(PSF_NUMBERS, 96), nn.SiLU(), nn.Linear(96, sum(_WIDTHS))
        )
        self.stem, self.head = Conv(CHANNELS, _FINE, 2), Conv(_FINE, 4 + GATED, 3, 0.01)
        self.down, self.up = Conv(_FINE, _MIDDLE // 2, 2), Conv(_MIDDLE // 2, 4 * _FINE, 1, 0.5)
        self.lower, self.lift = Conv(_MIDDLE, _COARSE, 2), Conv(_COARSE, 4 * _MIDDLE, 1, 0.5)
        self.fine = nn.ModuleList(Block(_FINE) for _ in range(3))
        self.middle = nn.ModuleList(Block(_MIDDLE) for _ in range(3))
        self.coarse = Block(_COARSE, 2)

    def forward(self, maps: Tensor, psf: Tensor) -> Tensor:
        """Return the correction, in units of the amplitude. `psf` has a row for each volume."""
        volumes = len(psf)
        biases: list[Tensor] = self.embed(psf.reshape(-1, PSF_NUMBERS)).split(_WIDTHS, 1)

        def biased(planes: Tensor, level: int) -> Tensor:
            bias = biases[level][:, None]
            if volumes > 1:
                bias = bias.expand(-1, len(planes) // volumes, -1)
            return planes + bias.reshape(-1, _WIDTHS[level], 1, 1)

        fine = self.fine[0](biased(self.stem(maps), 0), volumes)
        middle = self.middle[0](biased(_regrouped(self.down(fine), _MIDDLE), 1), volumes)
        coarse = self.coarse(biased(self.lower(middle), 2), volumes)
        middle = middle + functional.pixel_shuffle(self.lift(coarse), 2)
        for block in self.middle[1:]:
            middle = block(middle, volumes)
        fine = fine + functional.pixel_shuffle(self.up(_regrouped(middle, _MIDDLE // 2)), 2)
        for block in self.fine[1:]:
            fine = block(fine, volumes)
        detail, gates = self.head(fine).float().split([4, GATED], 1)
        # The gates choose, in effect, where Richardson-Lucy stops and how far z is smoothed.
        mixture: Tensor = functional.interpolate(gates, scale_factor=2.0) * maps[:, 1 : 1 + GATED]
        return mixture.sum(1, keepdim=True) / 2 + functional.pixel_shuffle(detail, 2)


def _regrouped(planes: Tensor, width: int) -> Tensor:
    """Join pairs of planes along their channels, or part them again."""
    return channels_last(planes.reshape(-1, width, *planes.shape[2:]))
