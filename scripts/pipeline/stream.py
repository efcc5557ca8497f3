"""A stream of augmented crops on the training device."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor

from ..errors import InputError
from .augment import Move, Reorient, Warp
from .sample import Crops, Sampler


@dataclass(frozen=True)
class Draw:
    """One step's augmented crops, on the training device."""

    image: Tensor
    label: Tensor | None
    crops: Crops
    moves: list[Move]  # each sample's mirrors and turns
    undo: Callable[[Tensor], Tensor]  # turns a map of these images back to the scans' orientation


@dataclass
class Stream:
    """Draws a batch of augmented crops each time it is called with a step's random generator.

    Args:
        sampler: cuts the crops.
        reorient: mirrors and turns them.
        device: where they are augmented and trained on.
        warp: deforms them first, if it is given.
    """

    sampler: Sampler
    reorient: Reorient
    device: torch.device
    warp: Warp | None = None

    def __call__(self, rng: Generator, like: Draw | None = None) -> Draw:
        """If the crops of `like` were cut at one site, these are cut there too, and face the same way."""
        if not len(self.sampler.dataset):
            raise InputError("there are no scans to train on. Set dataset_dir.")
        crops = self.sampler(rng, self.warp.margin if self.warp else 0, like.crops.site if like else None)
        image = self._send(crops.image).float()
        label = None if crops.label is None else self._send(crops.label)
        if self.warp is not None:
            image, label = self.warp(image, label)
        if crops.site is None:
            moves = self.reorient.draw(len(image), rng)
        else:
            moves = like.moves if like else self.reorient.draw(1, rng) * len(image)
        return Draw(
            self.reorient.apply(image, moves),
            None if label is None else self.reorient.apply(label, moves),
            crops,
            moves,
            lambda x: self.reorient.apply(x, moves, undo=True),
        )

    def _send(self, tensor: Tensor) -> Tensor:
        return (tensor.pin_memory() if self.device.type == "cuda" else tensor).to(self.device, non_blocking=True)
