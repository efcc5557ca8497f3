"""Ensembles turn the teachers' predictions into pseudo-labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from numpy.random import Generator
from torch import Tensor

from .batch import PSEUDO, Batch
from .loss import ramp_up


@dataclass(frozen=True)
class Votes:
    """All that an ensemble may consult about one batch of unlabelled crops."""

    images: Tensor
    probabilities: list[Tensor]  # one tensor per teacher
    hard: Tensor  # per sample: do the teachers disagree by more than the threshold?
    path: int
    progress: float  # through self-training, from 0 to 1
    labeled: Batch
    ask_student: Callable[[Tensor], Tensor]
    ask_teachers: Callable[[Tensor], list[Tensor]]
    rng: Generator

    def answer(self, label: Tensor, trusted: Tensor | None = None) -> Batch:
        """The crops with `label` as pseudo-label, ignored wherever `trusted` is false."""
        batch = Batch.of(self.images, label, PSEUDO)
        return batch if trusted is None else replace(batch, source=batch.source * trusted)


Ensemble = Callable[[Votes], Batch]


def most_likely(probabilities: Tensor) -> Tensor:
    return probabilities.max(1, keepdim=True).indices  # on a CPU, many times faster than `argmax`


def entropy(probabilities: Tensor) -> Tensor:
    return -torch.xlogy(probabilities, probabilities).sum(1, keepdim=True)


def selective_label(first: Tensor, second: Tensor, loose: Tensor | bool) -> Tensor:
    """The mean's most likely class; unless `loose`, only where both teachers see some foreground."""
    both = (first[:, :1] < 0.5) & (second[:, :1] < 0.5)
    return most_likely(first + second) * (both | loose)


class StagedSelective:
    """SSE: the loose rule for hard samples and the strict rule for easy ones."""

    def __call__(self, votes: Votes) -> Batch:
        first, second = votes.probabilities[0], votes.probabilities[-1]
        return votes.answer(selective_label(first, second, votes.hard.view(-1, *[1] * (first.ndim - 1))))


@dataclass
class FixedRule:
    """One of SSE's two rules for every sample."""

    loose: bool

    def __call__(self, votes: Votes) -> Batch:
        return votes.answer(selective_label(votes.probabilities[0], votes.probabilities[-1], self.loose))


class PathTeacher:
    """The teacher of this step's path labels alone."""

    def __call__(self, votes: Votes) -> Batch:
        return votes.answer(most_likely(votes.probabilities[votes.path % len(votes.probabilities)]))


@dataclass
class ConflictCombating:
    """AD-MT's CCM: teachers weighted by their certainty, and the student as judge where they conflict."""

    confidence: float = 0.8

    def __call__(self, votes: Votes) -> Batch:
        first, second = votes.probabilities[0], votes.probabilities[-1]
        weight_1, weight_2 = (torch.exp(-entropy(p) / math.log(2)) for p in (first, second))
        confidence, label = ((weight_1 * first + weight_2 * second) / (weight_1 + weight_2)).max(1, keepdim=True)
        own_confidence, own_label = votes.ask_student(votes.images).max(1, keepdim=True)
        overruled = (most_likely(first) != most_likely(second)) & (own_confidence > confidence)
        trusted = torch.where(overruled, own_confidence, confidence) >= self.confidence
        return votes.answer(torch.where(overruled, own_label, label), trusted)


class SoftTargets:
    """Mean Teacher: the teacher's probabilities are the target."""

    def __call__(self, votes: Votes) -> Batch:
        return replace(votes.answer(most_likely(votes.probabilities[0])), soft=votes.probabilities[0])


@dataclass
class CertainSoftTargets:
    """UA-MT: soft targets where the entropy of `passes` noisy predictions is under a rising limit."""

    passes: int = 8

    def __call__(self, votes: Votes) -> Batch:
        target = votes.probabilities[0]
        mean = torch.stack([votes.ask_teachers(votes.images)[0] for _ in range(self.passes)]).mean(0)
        limit = (0.75 + 0.25 * ramp_up(votes.progress)) * math.log(target.shape[1])
        return replace(votes.answer(most_likely(target), entropy(mean) < limit), soft=target)


@dataclass
class DecoupledMixup:
    """Mixup: the teacher's view of a blend, less the student's share for the labelled crop in it."""

    alpha: float = 1.0

    def __call__(self, votes: Votes) -> Batch:
        share = votes.rng.beta(self.alpha, self.alpha)
        blend = votes.ask_teachers(torch.lerp(votes.images, votes.labeled.image, share))[0]
        return votes.answer(most_likely(blend - share * votes.ask_student(votes.labeled.image)))
