"""Where a self-training step gets its pseudo-labelled crops."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn

from ..labels.scheme import BACKGROUND
from ..pipeline.augment import Warp
from ..pipeline.sample import UnlabeledSampler
from ..pipeline.stream import Draw, Stream
from .base import Stateful, Step
from .batch import Batch, labeled_batch, warped
from .labeler import PseudoLabeler


@dataclass(frozen=True)
class PseudoLabels:
    """One step's pseudo-labelled crops, the scans that they came from, and scalars to log."""

    batch: Batch
    cases: list[str]
    figures: dict[str, Tensor]


class PseudoLabelSource(ABC):
    """The config's `pseudo_labels`.

    Args:
        labeler: asks the teachers and applies the ensemble.
    """

    def __init__(self, labeler: PseudoLabeler) -> None:
        self.labeler = labeler

    @abstractmethod
    def __call__(self, step: Step, path: int, labeled: Draw, student: nn.Module) -> PseudoLabels:
        """As many crops as `labeled` has, ready to be mixed. An ensemble may consult `labeled` and `student`."""

    def begin(self, step: Step, student: nn.Module) -> None:  # noqa: B027 (optional)
        """Set up when self-training begins. The teachers have just taken the student's weights."""

    def state(self) -> dict[str, Stateful]:
        """Its state, by name in a checkpoint. Each process has its own, and each `state_dict` holds tensors."""
        return {"threshold": self.labeler.threshold}


class LabelEachCrop(PseudoLabelSource):
    """The teachers label each step's crops afresh, and the sampler learns from them where to aim.

    Args:
        labeler: asks the teachers and applies the ensemble.
        unlabeled: the stream of unlabelled crops.
        warp: deforms the crops together with their pseudo-labels, after the teachers have seen them.
    """

    def __init__(self, labeler: PseudoLabeler, unlabeled: Stream, warp: Warp) -> None:
        super().__init__(labeler)
        assert isinstance(unlabeled.sampler, UnlabeledSampler)
        self.unlabeled = unlabeled
        self.sampler = unlabeled.sampler
        self.warp = warp

    def __call__(self, step: Step, path: int, labeled: Draw, student: nn.Module) -> PseudoLabels:
        draw = self.unlabeled(step.rng)
        batch, figures = self.labeler(draw.image, labeled_batch(labeled), student, path, step.progress, step.rng)
        for outlier in self.sampler.observe(draw.crops, draw.undo(batch.label)):
            batch.label[outlier] = BACKGROUND
        return PseudoLabels(warped(batch, self.warp), draw.crops.names, figures)

    def state(self) -> dict[str, Stateful]:
        return super().state() | {"finder": self.sampler}
