"""What the rivals share: the default's recipe, and a step on labelled and unlabelled crops side by side."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from monai.networks import eval_mode
from torch import Tensor, nn

from ...errors import InputError
from ...hardware import Hardware
from ...networks.branches import Branched, recording, require_levels
from ...pipeline.sample import UnlabeledSampler
from ...pipeline.stream import Draw, Stream
from ..base import Forward, Method, Outcome, Stateful, Step
from ..batch import PSEUDO, Batch, join, labeled_batch, marginalised
from ..loss import DiceCrossEntropy, ramp_up
from ..mistakes import MistakeFinder
from ..mixers import CopyPaste


def ramp(progress: float, length: float) -> float:
    """The Gaussian ramp, which reaches 1 after the share `length` of self-training."""
    return ramp_up(min(1, progress / length))


@dataclass
class Recipe:
    """The parts of the default that make no method what it is, so that every rival has them too.

    Args:
        network: the model.
        hardware: prepares and runs the branches.
        labeled: the stream of labelled crops.
        unlabeled: the stream of unlabelled crops. They are warped as the labelled ones are.
        paste: mixes the labelled crops with each other.
        perturb: changes the intensities of the student's input.
        loss: the loss on labels.
        mistakes: finds where the model errs in the labelled scans, so that they are cropped there more often.
    """

    network: Any
    hardware: Hardware
    labeled: Stream
    unlabeled: Stream
    paste: CopyPaste
    perturb: Callable[[Tensor], Tensor]
    loss: DiceCrossEntropy
    mistakes: MistakeFinder | None = None

    def __post_init__(self) -> None:
        self.unlabeled = replace(self.unlabeled, warp=self.labeled.warp)
        self.labels = self.loss.labels
        self.patch_size = self.labeled.sampler.cropping.patch_size
        self.channels = len(self.labeled.sampler.dataset[0][0])

    def prepare(self, branch: nn.Module) -> Any:
        return self.hardware.prepare(branch, len(self.patch_size))

    @torch.no_grad()
    def probe(self, modules: Sequence[nn.Module]) -> list[Tensor]:
        """What some of the model's modules give for one blank patch, to size branches by."""
        blank = torch.zeros(1, self.channels, *self.patch_size, device=self.hardware.device)
        with eval_mode(self.network), recording(modules) as outputs:
            self.hardware.forward(self.network, blank)
        return outputs

    def require_levels(self, method: str) -> None:
        require_levels(self.network, method)

    def require_whole_labels(self, method: str, reason: str) -> None:
        records = self.labeled.sampler.dataset.data
        if partly_drawn := [record.case.name for record in records if not record.is_whole]:
            raise InputError(
                f"{method} cannot learn from partly drawn labels, such as that of {partly_drawn[0]}, because {reason}. "
                "Choose another method, or give it whole labels only."
            )


@dataclass(frozen=True)
class Lesson:
    """One step's crops.

    Args:
        step: its place in the schedule.
        images: the student's input: the labelled crops and then, in self-training, the unlabelled ones.
        labeled: the labelled crops, after pasting.
        draw: the same crops as they were drawn.
        unlabeled: the unlabelled crops before their intensities were changed. There are none in pre-training.
        loss: the loss on labels.
        figures: a place for scalars to log.
    """

    step: Step
    images: Tensor
    labeled: Batch
    draw: Draw
    unlabeled: Tensor
    loss: DiceCrossEntropy
    figures: dict[str, Tensor] = field(default_factory=dict)

    def on_labeled(self, values: Tensor) -> Tensor:
        return values[: len(self.labeled.image)]

    def on_unlabeled(self, values: Tensor) -> Tensor:
        return values[len(self.labeled.image) :]

    def supervised(self, logits: Tensor) -> Tensor:
        """The loss of the labelled crops' logits, which come first."""
        return self.loss.supervised(*marginalised(self.on_labeled(logits), self.labeled, self.draw))

    def logged(self, name: str, term: Tensor) -> Tensor:
        self.figures[name] = term.detach()
        return term


class Rival(Method):
    """Trains the model and its branches on the labels, and then adds the unlabelled crops and the method's own terms.

    Args:
        recipe: the parts that it shares with the default.
        branches: the modules that are trained beside the model, and are not exported.
        weight: of the method's own terms, at the end of their ramp.
        ramp_length: the share of self-training that the ramp takes.
    """

    def __init__(self, recipe: Recipe, branches: Sequence[nn.Module], weight: float, ramp_length: float) -> None:
        self.student = Branched(recipe.network, branches)
        super().__init__(recipe.network, [self.student])
        assert isinstance(recipe.unlabeled.sampler, UnlabeledSampler)
        self.recipe = recipe
        self.weight = weight
        self.ramp_length = ramp_length
        self.labels = recipe.labels
        self.run = recipe.hardware.forward
        self.finder = recipe.unlabeled.sampler
        self._guessed: tuple[Draw, Tensor] | None = None

    @abstractmethod
    def learn(self, lesson: Lesson, forward: Forward) -> tuple[Tensor, Tensor]:
        """The loss, and the model's logits for `lesson.images`.

        It runs `self.student` by `forward` exactly once, and all else by `self.run`. Every branch must have a part in
        the loss, if only through `idle`. Training in several processes depends on both.
        """

    def rising_weight(self, lesson: Lesson) -> float:
        return self.weight * ramp(lesson.step.progress, self.ramp_length)

    def step(self, step: Step, forward: Forward) -> Outcome:
        recipe = self.recipe
        draw = recipe.labeled(step.rng)
        labeled = recipe.paste(labeled_batch(draw), step.rng)
        unlabeled = None if step.pretraining else recipe.unlabeled(step.rng)
        others = labeled.image[:0] if unlabeled is None else unlabeled.image
        images = recipe.perturb(torch.cat([labeled.image, others]))
        lesson = Lesson(step, images, labeled, draw, others, recipe.loss)
        loss, logits = self.learn(lesson, forward)
        if unlabeled is None:
            return Outcome(loss, logits, labeled, draw.crops.names, "pretraining", lesson.figures)

        guess = Batch.of(others, self.labels.most_likely(lesson.on_unlabeled(logits).detach()), PSEUDO)
        self._guessed = unlabeled, guess.label
        cases = draw.crops.names + unlabeled.crops.names
        return Outcome(loss, logits, join(labeled, guess), cases, "self-training", lesson.figures)

    def begin_self_training(self, step: Step) -> None:
        if self.recipe.mistakes:
            self.recipe.mistakes.restart()

    def after_update(self, step: Step) -> None:
        if self._guessed:  # here, so that the wait for the device does not hold up the backward pass
            draw, guess = self._guessed
            self.finder.observe(draw.crops, draw.undo(guess))
        if self.recipe.mistakes:
            self.recipe.mistakes(step, self.network)

    def process_state(self) -> dict[str, Stateful]:
        mistakes = self.recipe.mistakes
        return {"finder": self.finder, **(mistakes.state() if mistakes else {})}


def idle(*branches: nn.Module) -> Tensor:
    """Zero, as a term of the loss in which the branches take part."""
    return 0 * torch.stack([parameter.sum() for branch in branches for parameter in branch.parameters()]).sum()
