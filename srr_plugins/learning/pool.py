"""Simulated samples that serve for many steps, since each costs more than a step does."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from srr_core import Array

type Arrays = Mapping[str, Array]
type Batch = dict[str, Tensor]


class Pool:
    """The latest `capacity` samples of each shape, in the memory of a device."""

    def __init__(self, capacity: int, device: str = "cpu") -> None:
        self._capacity, self._device = capacity, device
        self._stores: dict[object, Batch] = {}
        self._added = Counter[object]()

    def __len__(self) -> int:
        """Return how many samples were ever added."""
        return self._added.total()

    def add(self, samples: Iterable[Arrays]) -> None:
        """Add samples in place of the oldest."""
        for sample in samples:
            tensors = {
                name: torch.from_numpy(np.asarray(a, order="C")) for name, a in sample.items()
            }
            shapes = tuple(tensor.shape for tensor in tensors.values())
            if shapes not in self._stores:
                self._stores[shapes] = {
                    name: t.new_empty((self._capacity, *t.shape), device=self._device)
                    for name, t in tensors.items()
                }
            for name, tensor in tensors.items():
                slot = self._stores[shapes][name][self._added[shapes] % self._capacity]
                slot.copy_(tensor, non_blocking=True)
            self._added[shapes] += 1

    def batches(self, size: int) -> list[Batch]:
        """Return a random batch of each shape, with `size` samples in all."""
        made, ends = [], np.cumsum([0, *self._added.values()]) * size // len(self)
        for (shapes, added), count in zip(self._added.items(), np.diff(ends).tolist(), strict=True):
            picks = torch.randint(min(added, self._capacity), (count,), device=self._device)
            made.append({name: t[picks].float() for name, t in self._stores[shapes].items()})
        return [batch for batch in made if len(next(iter(batch.values())))]


@dataclass(frozen=True)
class Course[N: nn.Module]:
    """What a network learns from, by which loss, and how it is scored and saved."""

    network: N
    draw: Callable[[np.random.Generator], Sequence[Arrays]]
    """Simulates some fresh samples."""
    loss: Callable[..., Tensor]
    """Takes the network, and a batch of each shape. It must not wait for the batches' device."""
    validate: Callable[[N], Mapping[str, float]]
    arrays: Callable[[N], Mapping[str, Array]]
    """Returns what the model file holds."""

    def fed(
        self, size: int, reuse: int, capacity: int
    ) -> Callable[[N, np.random.Generator], Tensor]:
        """Return a loss for `Fit.run`, which simulates so that each sample serves `reuse` times."""
        pool, served = Pool(capacity), 4 * size * reuse

        def loss(network: N, rng: np.random.Generator) -> Tensor:
            nonlocal served
            served += size
            while len(pool) * reuse < served:
                pool.add(self.draw(rng))
            return self.loss(network, *pool.batches(size))

        return loss
