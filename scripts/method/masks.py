"""Masks for pasting: true everywhere but in a region that takes about `ratio ** dims` of the patch."""

import itertools
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor


def _span(length: int, ratio: float, rng: Generator, offset: int = 0) -> slice:
    side = max(1, int(length * ratio + 1e-9))
    start = offset + int(rng.integers(length - side + 1))
    return slice(start, start + side)


@dataclass
class Box:
    """One box whose side is `ratio` of the patch's: BCP's "context" mask."""

    ratio: float

    def __call__(self, images: Tensor, rng: Generator) -> Tensor:
        mask = torch.ones(images.shape[2:], dtype=torch.bool, device=images.device)
        for region in self.regions(tuple(mask.shape), rng):
            mask[region] = False
        return mask

    def regions(self, shape: tuple[int, ...], rng: Generator) -> list[tuple[slice, ...]]:
        return [tuple(_span(length, self.ratio, rng) for length in shape)]


class ScatteredBoxes(Box):
    """BCP's "random" mask: a small box in each cell of a 6 x 6 or 3 x 3 x 3 grid."""

    def regions(self, shape: tuple[int, ...], rng: Generator) -> list[tuple[slice, ...]]:
        cells = 6 if len(shape) == 2 else 3
        edges = [itertools.pairwise(sorted({n * i // cells for i in range(cells + 1)})) for n in shape]
        return [
            tuple(_span(stop - start, self.ratio, rng, start) for start, stop in cell)
            for cell in itertools.product(*edges)
        ]


class Slab(Box):
    """BCP's "contact" mask: a slab across the patch's longest axis."""

    def regions(self, shape: tuple[int, ...], rng: Generator) -> list[tuple[slice, ...]]:
        axis = shape.index(max(shape))
        return [(*[slice(None)] * axis, _span(shape[axis], self.ratio ** len(shape), rng))]
