"""AC-MT: the ambiguity-consensus mean teacher (Xu et al., 2023)."""

import math
from dataclasses import dataclass

from torch import Tensor

from ..batch import PSEUDO, Batch
from ..ensembles import entropy
from ..loss import DiceCrossEntropy, ramp_up
from .base import ramp


@dataclass
class AmbiguityLoss:
    """Mean Teacher's loss, on the voxels of which the student is unsure. This is the authors' rule by entropy.

    Args:
        segmentation: the loss on labels.
        first_bits: the least entropy of an ambiguous voxel at the start. A tie between two classes has 1 bit.
        last_bits: the same at the end.
        weight: of the consistency, at the end of its ramp.
        ramp_length: the share of self-training that the ramp takes.
    """

    segmentation: DiceCrossEntropy
    first_bits: float = 0.75
    last_bits: float = 0.95
    weight: float = 0.1
    ramp_length: float = 0.75

    def __call__(self, logits: Tensor, batch: Batch, progress: float) -> Tensor:
        assert batch.soft is not None
        labeled, unlabeled = batch.halves()
        on_labeled, on_unlabeled = logits.chunk(2)
        probabilities = self.segmentation.labels.activate(on_unlabeled)
        least_bits = self.first_bits + (self.last_bits - self.first_bits) * ramp_up(progress)
        ambiguous = (entropy(probabilities.detach()) >= least_bits * math.log(2)) & (unlabeled.source == PSEUDO)
        distance = (probabilities - batch.soft).square().mean(1, keepdim=True)
        consistency = (distance * ambiguous).sum() / ambiguous.sum().clamp(min=1)
        weight = self.weight * ramp(progress, self.ramp_length)
        return self.segmentation.supervised(on_labeled, labeled) + weight * consistency
