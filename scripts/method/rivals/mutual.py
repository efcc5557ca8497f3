"""Several decoders on one encoder, which learn from each other's sharpened predictions."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...networks.branches import Decoder, encoder, other_upsamplings, recording, with_upsampling
from ..base import Forward
from .base import Lesson, Recipe, Rival

TEMPERATURE = 0.1  # of the sharpening
NEGLIGIBLE = 0.01  # sharpened, a smaller probability is under 1e-19, and the denormal numbers beyond slow a CPU down


def sharpened(probabilities: Tensor) -> Tensor:
    """`p^(1/T) / (p^(1/T) + (1 - p)^(1/T))`, for each channel."""
    return torch.sigmoid(torch.logit(probabilities, NEGLIGIBLE) / TEMPERATURE)


def pairwise_error(predictions: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """The sum of each prediction's squared error against every other one's target."""
    pairs = itertools.permutations(range(len(predictions)), 2)
    return torch.stack([F.mse_loss(predictions[own], targets[other]) for own, other in pairs]).sum()


def mutual_consistency(probabilities: Sequence[Tensor]) -> Tensor:
    """The gradient passes through the sharpened targets too, as in the authors' code."""
    return pairwise_error(probabilities, [sharpened(p) for p in probabilities])


def unlike_decoders(recipe: Recipe, spares: Sequence[nn.Module]) -> list[Decoder]:
    """Two decoders that upsample in the two ways that the model does not."""
    shapes = [step.shape for step in recipe.probe(recipe.network.up)]
    kinds = other_upsamplings(recipe.network)
    return [Decoder(with_upsampling(spare, kind, shapes)) for spare, kind in zip(spares, kinds, strict=True)]


class SeveralDecoders(Rival):
    """The model's encoder feeds further decoders. Each learns from the labels, and from the others.

    Args:
        recipe: the parts that it shares with the default.
        decoders: the further ones.
        label_weight: of each decoder's loss on the labels.
        weight: of the consistency, at the end of its ramp.
        ramp_length: the share of self-training that the ramp takes.
    """

    def __init__(
        self, recipe: Recipe, decoders: Sequence[Decoder], label_weight: float, weight: float, ramp_length: float
    ) -> None:
        self.decoders = [recipe.prepare(decoder) for decoder in decoders]
        super().__init__(recipe, self.decoders, weight, ramp_length)
        self.label_weight = label_weight

    def consistency(self, lesson: Lesson, outputs: list[Tensor]) -> Tensor:
        """From each decoder's logits."""
        return mutual_consistency([self.labels.activate(logits) for logits in outputs])

    def learn(self, lesson: Lesson, forward: Forward) -> tuple[Tensor, Tensor]:
        with recording(encoder(self.network)) as encoded:
            outputs = [forward(self.student, lesson.images)]
        for decoder in self.decoders:
            decoder.encoded = encoded
            outputs.append(self.run(decoder, lesson.images))
        loss = self.label_weight * torch.stack([lesson.supervised(logits) for logits in outputs]).sum()
        if lesson.step.pretraining:
            return loss, outputs[0]
        return loss + self.rising_weight(lesson) * lesson.logged(
            "consistency", self.consistency(lesson, outputs)
        ), outputs[0]
