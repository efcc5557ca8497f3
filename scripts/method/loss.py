"""Losses over the regions of a mixed batch."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..labels.scheme import LabelScheme
from .batch import PSEUDO, REAL, Batch

SMOOTHING = 1e-5  # makes Dice 1, not undefined, for a class that is neither there nor predicted
LOG_SMOOTHING = 1e-3  # keeps the logarithm finite for a class that is missed altogether
FEW_VOXELS = 10  # a class with this many in the batch counts half, as their Dice is mostly chance


def ramp_up(progress: float) -> float:
    """The Gaussian ramp of Mean Teacher, which rises to 1 at the end of training."""
    return math.exp(-5 * (1 - progress) ** 2)


@dataclass
class DiceCrossEntropy:
    """`Lseg`, (Dice + cross-entropy) / 2, within regions. An empty region costs nothing.

    Args:
        labels: gives the activation and the targets. Dice is taken for each class and for the background.
        squared: square the terms of Dice's denominator.
        pooled: take Dice over all samples together, and not for each.
    """

    labels: LabelScheme
    squared: bool = False
    pooled: bool = False

    def __call__(self, logits: Tensor, label: Tensor, regions: list[Tensor], groups: int = 1) -> list[Tensor]:
        """For each region, the sum of the losses of the batch's `groups` equal parts."""

        def planes(x: Tensor) -> Tensor:
            return x.reshape(*x.shape[:3], -1).transpose(1, 2).contiguous()  # (sample, plane, channel, voxel)

        logs = self.labels.log_activate(planes(logits), axis=2)
        probabilities = logs.exp()
        truth = self.labels.one_hot(planes(label), axis=2).to(logs.dtype)
        masks = planes(torch.cat(regions, 1)).to(logs.dtype)

        def total(x: Tensor) -> Tensor:
            """Sums as (group, sample, class, region). A product of matrices needs no temporary for each region."""
            sums = (x @ masks.mT).sum(1).unflatten(0, (groups, -1))
            return sums.sum(1, keepdim=True) if self.pooled else sums

        wanted = total(truth)
        size = total(probabilities.square() if self.squared else probabilities) + wanted
        return list(self._from_sums(total(probabilities * truth), size, wanted, -total(logs * truth)))

    def _from_sums(self, overlap: Tensor, size: Tensor, wanted: Tensor, entropy: Tensor) -> Tensor:
        """Each region's loss, from sums over its voxels as (group, sample, class, region)."""
        dice = (2 * overlap + SMOOTHING) / (size + SMOOTHING)
        entropy = entropy.sum((1, 2)) / wanted.sum((1, 2)).clamp(min=1)
        return (1 - dice.mean((1, 2)) + entropy).sum(0) / 2

    def supervised(self, logits: Tensor, batch: Batch) -> Tensor:
        return self(logits, batch.label, [batch.source == REAL])[0]


@dataclass
class LogDiceCrossEntropy(DiceCrossEntropy):
    """`Lseg` for crops of whole scans, with -log(Dice) of each class over the whole batch.

    Dice per crop rewards too much foreground wherever a crop holds a sliver of a class. Dice over the batch does
    not, but lets a small class die out early in training. The logarithm pulls hardest on the worst class.
    """

    def _from_sums(self, overlap: Tensor, size: Tensor, wanted: Tensor, entropy: Tensor) -> Tensor:
        entropy = entropy.sum((0, 1, 2)) / wanted.sum((0, 1, 2)).clamp(min=1)
        overlap, size, wanted = (sums.sum((0, 1))[1:] for sums in (overlap, size, wanted))
        dice = (2 * overlap + LOG_SMOOTHING) / (size + LOG_SMOOTHING)
        weight = wanted / (wanted + FEW_VOXELS)
        return (entropy - (weight * dice.log()).mean(0)) / 2


@dataclass
class MaskedLoss:
    """Equations 13 to 15: for X1 and for X2, `Lseg(real region) + alpha * Lseg(pseudo region)`."""

    segmentation: DiceCrossEntropy
    alpha: float = 0.5

    def __call__(self, logits: Tensor, batch: Batch, progress: float) -> Tensor:
        regions = [batch.source == REAL, batch.source == PSEUDO]
        real, pseudo = self.segmentation(logits, batch.label, regions, groups=2)
        return real + self.alpha * pseudo


@dataclass
class ConsistencyLoss:
    """`Lseg` on the labelled crops, plus a rising share of the squared distance to soft targets."""

    segmentation: DiceCrossEntropy
    weight: float = 0.1

    def __call__(self, logits: Tensor, batch: Batch, progress: float) -> Tensor:
        if batch.soft is None:
            raise ValueError(
                'ConsistencyLoss needs soft targets, the SideBySide mixer and pseudo_labels: "@crop_labels".'
            )
        labeled, unlabeled = batch.halves()
        on_labeled, on_unlabeled = logits.chunk(2)
        trusted = unlabeled.source == PSEUDO
        distance = (self.segmentation.labels.activate(on_unlabeled) - batch.soft).square().mean(1, keepdim=True)
        consistency = (distance * trusted).sum() / trusted.sum().clamp(min=1)
        return self.segmentation.supervised(on_labeled, labeled) + self.weight * ramp_up(progress) * consistency
