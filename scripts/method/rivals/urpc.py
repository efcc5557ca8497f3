"""URPC: uncertainty-rectified pyramid consistency (Luo et al., 2022)."""

import torch
from torch import Tensor

from ...networks.branches import SideHead, recording
from ..base import Forward
from .base import Lesson, Recipe, Rival

DROPOUTS = 0.2, 0.3, 0.5  # before each further head, from the finest to the coarsest
TINY = 1e-8  # keeps a logarithm and a quotient finite


def pyramid_consistency(logs: list[Tensor]) -> Tensor:
    """From each scale's log-probabilities: its distance to their mean, counting less where it diverges from that."""
    probabilities = [log.exp() for log in logs]
    mean = torch.stack(probabilities).mean(0)
    log_mean = mean.clamp(min=TINY).log()
    terms = []
    for log, probability in zip(logs, probabilities, strict=True):
        divergence = (mean * (log_mean - log)).sum(1, keepdim=True)
        trust = torch.exp(-divergence)
        terms.append(((mean - probability).square() * trust).mean() / (trust.mean() + TINY) + divergence.mean())
    return torch.stack(terms).mean()


class URPC(Rival):
    """Up to three coarser levels of the decoder predict too, and all scales are drawn to their mean.

    Args:
        recipe: the parts that it shares with the default.
        weight: of the consistency, at the end of its ramp.
        ramp_length: the share of self-training that the ramp takes.
    """

    def __init__(self, recipe: Recipe, weight: float = 0.1, ramp_length: float = 1.0) -> None:
        recipe.require_levels("urpc")
        network = recipe.network
        self.coarser = [*reversed(network.decode), network.bottom][1 : 1 + len(DROPOUTS)]
        logits, *features = recipe.probe([network, *self.coarser])
        start = logits[0].float().flatten(1).mean(1).cpu()  # as the model's head, which may favour the background
        gain = getattr(network, "head_gain", 1.0)
        self.heads = [
            recipe.prepare(SideHead(level.shape[1], start, recipe.patch_size, gain, dropout))
            for level, dropout in zip(features, DROPOUTS, strict=False)
        ]
        super().__init__(recipe, self.heads, weight, ramp_length)

    def learn(self, lesson: Lesson, forward: Forward) -> tuple[Tensor, Tensor]:
        with recording(self.coarser) as features:
            logits = forward(self.student, lesson.images)
        scales = [logits, *map(self.run, self.heads, features)]
        loss = torch.stack([lesson.supervised(scale) for scale in scales]).mean()
        if lesson.step.pretraining:
            return loss, logits
        consistency = pyramid_consistency([self.labels.log_activate(lesson.on_unlabeled(scale)) for scale in scales])
        return loss + self.rising_weight(lesson) * lesson.logged("consistency", consistency), logits
