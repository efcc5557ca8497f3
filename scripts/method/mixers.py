"""Mixers turn labelled and pseudo-labelled crops into the student's batch: X1's samples, then X2's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from numpy.random import Generator
from torch import Tensor

from .batch import PSEUDO, REAL, Batch, join, paste, swap
from .paths import A

Mask = Callable[[Tensor, Generator], Tensor]
Mixer = Callable[[Batch, Batch, int, Generator], Batch]


def _skips(share: float, rng: Generator) -> bool:
    """Whether this step is not among the `share` that paste."""
    return share < 1 and rng.random() >= share


@dataclass
class CopyPaste:
    """Pre-training: `a * M + b * (1 - M)` over the two halves of a labelled batch.

    `both_ways` adds `b * M + a * (1 - M)`, so that no voxel of the batch goes unused.
    With no mask, and in all but the `share` of steps, the batch is left as it is.
    """

    mask: Mask | None
    both_ways: bool = False
    share: float = 1.0

    def __call__(self, labeled: Batch, rng: Generator) -> Batch:
        if self.mask is None or _skips(self.share, rng):
            return labeled
        a, b = labeled.halves()
        mask = self.mask(labeled.image, rng)
        return join(*swap(a, b, mask)) if self.both_ways else paste(a, b, mask)


@dataclass
class DoubleCopyPaste:
    """Equations 1 to 12. A paste without a mask is skipped: BCP has no `first`.

    `flag_first=False` weighs the loss by the second mask alone, as if the first paste moved no label.
    Only the `share` of steps paste. The others take one labelled and one pseudo-labelled group as they are, as a
    structure in a whole scan is known by its true surroundings.
    """

    first: Mask | None
    second: Mask | None
    flag_first: bool = True
    share: float = 1.0

    def __call__(self, labeled: Batch, unlabeled: Batch, path: int, rng: Generator) -> Batch:
        la, lb = labeled.halves()  # the paper's names: labelled or unlabelled, of group a or b
        ua, ub = unlabeled.halves()
        if _skips(self.share, rng):
            return replace(join(la, ub), paste_skipped=True)
        if self.first is not None:
            mask = self.first(labeled.image, rng)
            if path == A:
                la, ua = self._first_paste(la, ua, mask)
            else:
                lb, ub = self._first_paste(lb, ub, mask)
        if self.second is None:
            return join(join(la, lb), join(ua, ub))
        mask = self.second(labeled.image, rng)
        return join(paste(la, ub, mask), paste(ua, lb, mask))

    def _first_paste(self, labeled: Batch, unlabeled: Batch, mask: Tensor) -> tuple[Batch, Batch]:
        a, b = swap(labeled, unlabeled, mask)
        if self.flag_first:
            return a, b
        # What a label leaves open stays open, wherever it goes.
        a_source = torch.where(mask, labeled.source, REAL)
        b_source = torch.where(mask | (labeled.source == REAL), PSEUDO, labeled.source)
        return replace(a, source=a_source), replace(b, source=b_source)


class SideBySide:
    """No mixing: the labelled crops, then the unlabelled."""

    def __call__(self, labeled: Batch, unlabeled: Batch, path: int, rng: Generator) -> Batch:
        return join(labeled, unlabeled)


@dataclass
class TileShuffle:
    """FG-CutMix: each tile of a grid is dealt out among the samples, and put back in the prediction."""

    tiles: int = 4

    def __call__(self, labeled: Batch, unlabeled: Batch, path: int, rng: Generator) -> Batch:
        batch = join(labeled, unlabeled)
        samples, _, *shape = batch.image.shape
        draws = torch.from_numpy(rng.random((samples, 1, *[self.tiles] * len(shape))))
        dealt = draws.argsort(0).to(batch.image.device, non_blocking=True)

        def move(x: Tensor, origin: Tensor) -> Tensor:
            for axis, length in enumerate(shape, 2):
                origin = origin.index_select(axis, torch.arange(length, device=x.device) * self.tiles // length)
            return x.gather(0, origin.expand_as(x))

        return replace(batch, image=move(batch.image, dealt), restore=lambda x: move(x, dealt.argsort(0)))
