"""The regressor of the cloning weights. It only weighs, so it cannot draw anything itself."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from srr_plugins.learning.layers import Block, Conv, channels_last, mixed_precision, rectify
from srr_plugins.priors.clone.evidence import CHANNELS, FILTERS

_WIDTH = 32
MIN_IDENTITY = 0.02  # of the data's weight; it keeps every solve well posed


class Weigher(nn.Module):
    """A two-level network from the evidence to each filter's weight and the reference's share."""

    def __init__(self) -> None:
        super().__init__()
        self.enter, self.mix = Conv(CHANNELS, _WIDTH, gain=1.4), Conv(_WIDTH, _WIDTH)
        self.down, self.coarse = Conv(_WIDTH, 48, 2), nn.Sequential(Block(48), Block(48))
        self.up, self.fine = Conv(48, _WIDTH, 1, gain=0.5), Block(_WIDTH)
        self.head = Conv(_WIDTH, 8 * len(FILTERS), 1, gain=0.3)
        self.bias = nn.Parameter(torch.zeros(2 * len(FILTERS), 1, 1))

    def forward(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights, as multiples of the data's, and the shares, on the output grid."""
        with mixed_precision(self.training):
            features = self.mix(rectify(self.enter(channels_last(evidence))))
            coarse = self.up(self.coarse(self.down(rectify(features))))
            out = self.head(self.fine(features + functional.interpolate(coarse, scale_factor=2)))
        out = functional.pixel_shuffle(out.float().contiguous(), 2) + self.bias
        weights, shares = out[:, : len(FILTERS)], out[:, len(FILTERS) :]
        floor = torch.tensor([MIN_IDENTITY] + [0.0] * (len(FILTERS) - 1)).view(-1, 1, 1)
        return floor + 30 * torch.sigmoid(weights - 3.5), torch.sigmoid(shares)
