"""CAML: correlation-aware mutual learning (Gao et al., 2023)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ...labels.scheme import IMPOSSIBLE
from ...networks.branches import encoder, encoder_names, other_upsamplings, recording, with_upsampling
from ..base import Forward, Stateful
from ..batch import REAL
from .base import Lesson, Recipe, Rival, idle
from .mutual import mutual_consistency
from .prototypes import EMBEDDING, Prototypes, by_channel, draw_voxels, features_at, perceptron

PROTOTYPES = 256  # of each class
SUREST_SHARE = 12800 / (2 * 112 * 112 * 80)  # of the unlabelled voxels, for each class: the authors' number and batch
TEMPERATURE = 0.1  # of the correlations
ATTENTION_SCALE = 8  # the attention is at the level that is this much coarser than the patch along each axis
ATTENTION_HEADS = 4
ATTENTION_DROPOUT = 0.5
TINY = 1e-8  # keeps a logarithm finite


class CrossSampleAttention(nn.Module):
    """A transformer layer over the voxels of each sample, and then one over the samples at each voxel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        heads = math.gcd(width, ATTENTION_HEADS)
        self.within = nn.TransformerEncoderLayer(width, heads, 4 * width, ATTENTION_DROPOUT, batch_first=True)
        self.across = nn.TransformerEncoderLayer(width, heads, 4 * width, ATTENTION_DROPOUT)

    def forward(self, features: Tensor) -> Tensor:
        voxels = features.movedim(1, -1)
        tokens = self.across(self.within(voxels.flatten(1, -2)))
        return tokens.reshape(voxels.shape).movedim(-1, 1).to(features.dtype)


def correlation_consistency(own: Tensor, other: Tensor, counted: Tensor, prototypes: Prototypes) -> Tensor:
    """The cross-entropy between two networks' likeness to all prototypes, over the embeddings that are `counted`."""
    unknown = ~prototypes.known.repeat_interleave(prototypes.embeddings.shape[1])

    def likeness(embeddings: Tensor) -> Tensor:
        products = embeddings @ prototypes.embeddings.flatten(0, 1).T / TEMPERATURE
        return products.masked_fill(unknown, IMPOSSIBLE).softmax(1)

    entropy = -(likeness(other) * (likeness(own) + TINY).log()).sum(1)
    return (entropy * counted).sum() / counted.sum().clamp(min=1) * prototypes.known.any()


def _with_attention(recipe: Recipe, spare: Any) -> nn.Module:
    network = recipe.network
    levels = recipe.probe(encoder(network)[: len(network.encode) + 1])
    most_voxels = math.prod(recipe.patch_size) / ATTENTION_SCALE ** len(recipe.patch_size)
    place = min(sum(level[0, 0].numel() > most_voxels for level in levels), len(levels) - 1)
    name = encoder_names(spare)[place]
    spare.set_submodule(name, nn.Sequential(spare.get_submodule(name), CrossSampleAttention(levels[place].shape[1])))
    shapes = [step.shape for step in recipe.probe(network.up)]
    return with_upsampling(spare, other_upsamplings(network)[0], shapes)


class CAML(Rival):
    """A second network attends across the batch. The two agree on masks, and on each voxel's likeness to prototypes.

    Args:
        recipe: the parts that it shares with the default.
        spare: another network of the model's definition, which becomes the second.
        label_weight: of each network's loss on the labels.
        correlation_weight: of the agreement on likeness, beside that on masks.
        weight: of both, at the end of their ramp.
        ramp_length: the share of self-training that the ramp takes.
    """

    def __init__(
        self,
        recipe: Recipe,
        spare: nn.Module,
        label_weight: float = 0.5,
        correlation_weight: float = 0.05,
        weight: float = 1.0,
        ramp_length: float = 0.4,
    ) -> None:
        recipe.require_levels("caml")
        self.second = recipe.prepare(_with_attention(recipe, spare))
        self.tops = [recipe.network.decode[-1], self.second.decode[-1]]
        (features,) = recipe.probe(self.tops[:1])
        self.project = [recipe.prepare(perceptron(features.shape[1])) for _ in self.tops]
        self.predict = [recipe.prepare(perceptron(EMBEDDING)) for _ in self.tops]
        super().__init__(recipe, [self.second, *self.project, *self.predict], weight, ramp_length)
        self.prototypes = Prototypes(recipe.labels.channels, PROTOTYPES)
        sampler = recipe.labeled.sampler
        self.renewed_share = sampler.cropping.batch_size / len(sampler.dataset)  # as if each scan had its own places
        self.label_weight = label_weight
        self.correlation_weight = correlation_weight

    def learn(self, lesson: Lesson, forward: Forward) -> tuple[Tensor, Tensor]:
        with recording(self.tops) as features:
            outputs = [forward(self.student, lesson.images), self.run(self.second, lesson.images)]
        loss = self.label_weight * (lesson.supervised(outputs[0]) + lesson.supervised(outputs[1]))
        if lesson.step.pretraining:
            return loss + idle(*self.project, *self.predict), outputs[0]
        probabilities = [self.labels.activate(logits) for logits in outputs]
        consistency = lesson.logged("consistency", mutual_consistency(probabilities))
        correlation = lesson.logged("correlation", self._correlation(lesson, features, probabilities))
        return loss + self.rising_weight(lesson) * (consistency + self.correlation_weight * correlation), outputs[0]

    def _correlation(self, lesson: Lesson, features: list[Tensor], probabilities: list[Tensor]) -> Tensor:
        grid = features[0]
        certainty, guess = self.labels.decide(probabilities[0].detach())
        agreed = self.labels.one_hot(guess) & (guess == self.labels.most_likely(probabilities[1].detach()))
        right = lesson.on_labeled(agreed) & self.labels.one_hot(lesson.labeled.label) & (lesson.labeled.source == REAL)
        remembered, found = draw_voxels(by_channel(right, grid), PROTOTYPES)
        candidates = by_channel(lesson.on_unlabeled(agreed * certainty), grid)
        certainties, surest = candidates.topk(math.ceil(SUREST_SHARE * candidates.shape[1]), sorted=False)
        voxels = torch.cat([remembered.flatten(), surest.flatten() + lesson.on_labeled(grid)[:, 0].numel()])

        projected = [head(features_at(own, voxels)) for head, own in zip(self.project, features, strict=True)]
        count = remembered.numel()
        mean = torch.stack(projected).mean(0)[:count]
        self.prototypes.renew(mean.view(*remembered.shape, -1), found, self.renewed_share)
        own, other = (head(embeddings)[count:] for head, embeddings in zip(self.predict, projected, strict=True))
        return correlation_consistency(own, other, certainties.flatten() > 0, self.prototypes)

    def process_state(self) -> dict[str, Stateful]:
        return super().process_state() | {"prototypes": self.prototypes}
