"""DCP's step. BCP, Mean Teacher, UA-MT and the ablations are the same step with other parts."""

from collections.abc import Callable

from torch import Tensor, nn

from ..pipeline.stream import Stream
from .base import Forward, Method, Outcome, Stateful, Step
from .batch import Batch, labeled_batch, marginalised
from .loss import DiceCrossEntropy
from .mistakes import MistakeFinder
from .mixers import CopyPaste, Mixer
from .paths import PATH_NAMES
from .pseudo_labels import PseudoLabelSource


class DCP(Method):
    """Pre-trains on the labels, and then self-trains on labelled crops mixed with pseudo-labelled ones.

    Args:
        network: the student.
        labeled: the stream of labelled crops.
        perturb: changes the intensities of the student's input.
        pretrain_mixer: mixes the labelled crops in pre-training.
        pretrain_loss: the loss of pre-training.
        pseudo_labels: gives each self-training step its pseudo-labelled crops. Its labeler has the teachers.
        paths: picks path A or B for a self-training step.
        mixer: mixes the labelled and the pseudo-labelled crops.
        loss: the loss of self-training.
        mistakes: finds where the student errs in the labelled scans, so that they are cropped there more often.
    """

    def __init__(
        self,
        network: nn.Module,
        labeled: Stream,
        perturb: Callable[[Tensor], Tensor],
        pretrain_mixer: CopyPaste,
        pretrain_loss: DiceCrossEntropy,
        pseudo_labels: PseudoLabelSource,
        paths: Callable[[int], int],
        mixer: Mixer,
        loss: Callable[[Tensor, Batch, float], Tensor],
        mistakes: MistakeFinder | None = None,
    ) -> None:
        super().__init__(network)
        self.labeled = labeled
        self.perturb = perturb
        self.pretrain_mixer = pretrain_mixer
        self.pretrain_loss = pretrain_loss
        self.pseudo_labels = pseudo_labels
        self.teachers = pseudo_labels.labeler.teachers
        self.paths = paths
        self.mixer = mixer
        self.loss = loss
        self.mistakes = mistakes

    def step(self, step: Step, forward: Forward) -> Outcome:
        draw = self.labeled(step.rng)
        labeled = labeled_batch(draw)

        if step.pretraining:
            batch = self.pretrain_mixer(labeled, step.rng)
            logits = self._predict(batch, forward)
            judged, batch = marginalised(logits, batch, draw)
            loss = self.pretrain_loss.supervised(judged, batch)
            return Outcome(loss, logits, batch, draw.crops.names, "pretraining")

        path = self.paths(step.index)
        pseudo = self.pseudo_labels(step, path, draw, self.network)
        batch = self.mixer(labeled, pseudo.batch, path, step.rng)
        logits = self._predict(batch, forward)
        judged, batch = marginalised(logits, batch, draw)
        loss = self.loss(judged, batch, step.progress)
        return Outcome(loss, logits, batch, draw.crops.names + pseudo.cases, PATH_NAMES[path], pseudo.figures)

    def _predict(self, batch: Batch, forward: Forward) -> Tensor:
        return batch.restore(forward(self.network, self.perturb(batch.image)))

    def begin_self_training(self, step: Step) -> None:
        self.teachers.start_from(self.network)
        self.pseudo_labels.begin(step, self.network)
        if self.mistakes:
            self.mistakes.restart()

    def after_update(self, step: Step) -> None:
        if not step.pretraining:
            self.teachers.update(self.network, self.paths(step.index), step.index)
        if self.mistakes:
            self.mistakes(step, self.network)

    def shared_state(self) -> dict[str, Stateful]:
        return {"teachers": self.teachers}

    def process_state(self) -> dict[str, Stateful]:
        return self.pseudo_labels.state() | (self.mistakes.state() if self.mistakes else {})
