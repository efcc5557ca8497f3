"""Step 1 of self-training: from unlabelled crops to pseudo-labelled ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from ..labels.pieces import keep_largest
from ..pipeline.sliding_windows import SlidingWindows
from .batch import Batch
from .ensembles import Ensemble, Votes
from .largest_piece import keep_largest_on_device
from .teachers import Teachers


def disagreement(first: Tensor, second: Tensor) -> Tensor:
    """Per sample, the mean over voxels of half the L1 distance between the class probabilities."""
    return (first - second).abs_().flatten(1).mean(1) * (first.shape[1] / 2)


class Threshold(nn.Module):
    """Calls a sample hard when the teachers' disagreement passes `value`.

    With no value given it follows the running median of the disagreement, so that both of SSE's rules
    stay in use.
    """

    value: Tensor

    def __init__(self, value: float | None = None, momentum: float = 0.05) -> None:
        super().__init__()
        self.momentum = momentum if value is None else 0.0
        self.register_buffer("value", torch.tensor(float("nan") if value is None else value))

    def forward(self, distance: Tensor) -> Tensor:
        median = distance.quantile(0.5)
        self.value = torch.where(self.value.isnan(), median, self.value).lerp(median, self.momentum)
        return distance > self.value


class PseudoLabeler(nn.Module):
    """Asks the teachers, applies the ensemble, and keeps the largest piece of some classes.

    Args:
        teachers: give the class probabilities.
        ensemble: turns those into pseudo-labels.
        threshold: the disagreement above which a sample is hard. None follows its running median.
        one_piece: the class indices of which only the largest piece is kept.
    """

    def __init__(
        self, teachers: Teachers, ensemble: Ensemble, threshold: float | None = None, one_piece: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.teachers = teachers
        self.ensemble = ensemble
        self.one_piece = one_piece
        self.threshold = Threshold(threshold)

    @torch.no_grad()
    def forward(
        self, images: Tensor, labeled: Batch, student: nn.Module, path: int, progress: float, rng: Generator
    ) -> tuple[Batch, dict[str, Tensor]]:
        """The pseudo-labelled crops, and figures to log."""
        batch, figures = self.vote(images, self.teachers.predict(images), labeled, student, path, progress, rng)
        if self.one_piece and batch.soft is None:
            batch = replace(batch, label=self._largest_pieces(batch.label))
        return batch, figures

    def _largest_pieces(self, labels: Tensor) -> Tensor:
        if labels.device.type == "cuda":
            return keep_largest_on_device(labels, self.one_piece, self.teachers.labels.channels)
        pieces = [keep_largest(label, self.one_piece) for label in labels[:, 0].cpu().numpy()]
        return torch.from_numpy(np.stack(pieces)[:, None]).to(labels.device)

    def vote(
        self,
        images: Tensor,
        probabilities: list[Tensor],
        labeled: Batch,
        student: nn.Module,
        path: int,
        progress: float,
        rng: Generator,
        inferer: SlidingWindows | None = None,
    ) -> tuple[Batch, dict[str, Tensor]]:
        """The ensemble's answer to the teachers' `probabilities`. Images larger than a patch need an `inferer`."""
        distance = disagreement(probabilities[0], probabilities[-1])
        hard = self.threshold(distance)
        votes = Votes(
            images=images,
            probabilities=probabilities,
            hard=hard,
            path=path,
            progress=progress,
            labeled=labeled,
            ask_student=partial(self._ask_student, student, inferer),
            ask_teachers=partial(self.teachers.predict, inferer=inferer),
            rng=rng,
            labels=self.teachers.labels,
        )
        return self.ensemble(votes), {
            "disagreement": distance.mean(),
            "hard_share": hard.float().mean(),
            "threshold": self.threshold.value,
        }

    def _ask_student(self, student: nn.Module, inferer: SlidingWindows | None, images: Tensor) -> Tensor:
        """The student's probabilities. It is in train mode, so its norms' statistics are put back afterwards."""
        statistics = [buffer.clone() for buffer in student.buffers()]
        probabilities = self.teachers.probabilities(student, images, inferer)
        for buffer, before in zip(student.buffers(), statistics, strict=True):
            buffer.copy_(before)
        return probabilities
