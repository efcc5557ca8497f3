"""Ensembles turn the teachers' predictions into pseudo-labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from numpy.random import Generator
from torch import Tensor

from ..labels.scheme import LabelScheme
from .batch import PSEUDO, Batch
from .loss import ramp_up

FIRST_ENTROPY_LIMIT = 0.75  # where UA-MT's paper starts its limit, as a share of the largest possible entropy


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
    labels: LabelScheme

    @property
    def pair(self) -> tuple[Tensor, Tensor]:
        """Both teachers' probabilities. A single teacher's count twice."""
        return self.probabilities[0], self.probabilities[-1]

    def answer(self, label: Tensor, trusted: Tensor | None = None) -> Batch:
        """The crops with `label` as pseudo-label, ignored wherever `trusted` is false."""
        batch = Batch.of(self.images, label, PSEUDO)
        return batch if trusted is None else replace(batch, source=batch.source * trusted)


Ensemble = Callable[[Votes], Batch]


def entropy(probabilities: Tensor) -> Tensor:
    return -torch.xlogy(probabilities, probabilities).sum(1, keepdim=True)


def selective_label(votes: Votes, loose: Tensor | bool) -> Tensor:
    """The mean's most likely class; unless `loose`, only where both teachers see some foreground."""
    first, second = votes.pair
    both = votes.labels.favours_foreground(first) & votes.labels.favours_foreground(second)
    return votes.labels.most_likely(first + second) * (both | loose)


class StagedSelective:
    """SSE: the loose rule for hard samples and the strict rule for easy ones."""

    def __call__(self, votes: Votes) -> Batch:
        hard = votes.hard.view(-1, *[1] * (votes.images.ndim - 1))
        return votes.answer(selective_label(votes, loose=hard))


@dataclass
class FixedRule:
    """One of SSE's two rules for every sample."""

    loose: bool

    def __call__(self, votes: Votes) -> Batch:
        return votes.answer(selective_label(votes, self.loose))


class PathTeacher:
    """The teacher of this step's path labels alone."""

    def __call__(self, votes: Votes) -> Batch:
        return votes.answer(votes.labels.most_likely(votes.probabilities[votes.path % len(votes.probabilities)]))


@dataclass
class ConflictCombating:
    """AD-MT's CCM: teachers weighted by their certainty, and the student as judge where they conflict."""

    confidence: float = 0.8

    def __call__(self, votes: Votes) -> Batch:
        first, second = votes.pair
        weight_1, weight_2 = (torch.exp(-entropy(p) / math.log(2)) for p in (first, second))
        mean = (weight_1 * first + weight_2 * second) / (weight_1 + weight_2)
        confidence, label = votes.labels.decide(mean)
        own_confidence, own_label = votes.labels.decide(votes.ask_student(votes.images))
        conflict = votes.labels.most_likely(first) != votes.labels.most_likely(second)
        overruled = conflict & (own_confidence > confidence)
        trusted = torch.where(overruled, own_confidence, confidence) >= self.confidence
        return votes.answer(torch.where(overruled, own_label, label), trusted)


class SoftTargets:
    """Mean Teacher: the teacher's probabilities are the target."""

    def __call__(self, votes: Votes) -> Batch:
        return replace(votes.answer(votes.labels.most_likely(votes.probabilities[0])), soft=votes.probabilities[0])


@dataclass
class CertainSoftTargets:
    """UA-MT: soft targets where the entropy of `passes` noisy predictions is under a rising limit."""

    passes: int = 8

    def __call__(self, votes: Votes) -> Batch:
        target = votes.probabilities[0]
        mean = torch.stack([votes.ask_teachers(votes.images)[0] for _ in range(self.passes)]).mean(0)
        share = FIRST_ENTROPY_LIMIT + (1 - FIRST_ENTROPY_LIMIT) * ramp_up(votes.progress)
        limit = share * math.log(votes.labels.channels)
        return replace(votes.answer(votes.labels.most_likely(target), entropy(mean) < limit), soft=target)


@dataclass
class DecoupledMixup:
    """Mixup: the teacher's view of a blend, less the student's share for the labelled crop in it."""

    alpha: float = 1.0

    def __call__(self, votes: Votes) -> Batch:
        share = votes.rng.beta(self.alpha, self.alpha)
        blend = votes.ask_teachers(torch.lerp(votes.images, votes.labeled.image, share))[0]
        return votes.answer(votes.labels.most_likely(blend - share * votes.ask_student(votes.labeled.image)))
