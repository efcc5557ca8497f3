"""Parts of DCP's step for Mean Teacher, UA-MT and AC-MT."""

from dataclasses import dataclass
from typing import Any

from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..batch import Batch, join
from ..mixers import CopyPaste
from ..teachers import Teachers


class DropoutTeachers(Teachers):
    """`Teachers` in train mode, for its dropout, whose norms freeze when the student's do.

    A student with frozen norms learns weights that no longer suit a batch's statistics.
    """

    def __init__(self, student: nn.Module, **arguments: Any) -> None:
        super().__init__(student, **arguments)
        self._norms = [
            (own, students)
            for teacher in self.networks
            for own, students in zip(teacher.modules(), student.modules(), strict=True)
            if isinstance(own, _BatchNorm)
        ]

    def probabilities(self, network: nn.Module, *arguments: Any, **named: Any) -> Tensor:
        for own, students in self._norms:
            if own.training and not students.training:
                own.eval()
                for statistic, frozen in zip(own.buffers(), students.buffers(), strict=True):
                    statistic.copy_(frozen)
        return super().probabilities(network, *arguments, **named)


@dataclass
class PasteLabeled:
    """A mixer that pastes the labelled crops into each other as pre-training does, and leaves the rest alone."""

    paste: CopyPaste

    def __call__(self, labeled: Batch, unlabeled: Batch, path: int, rng: Generator) -> Batch:
        return join(self.paste(labeled, rng), unlabeled)
