"""Choosing the model on the validation list."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from torch import Tensor

from ..inference.windows import Windows
from ..labels.pieces import keep_largest
from ..method.ensembles import most_likely
from ..model.weights import plain_weights
from ..pipeline.cache import CachedVolumes
from ..planning.windows import validation_stride
from . import ranks
from .trainer import DCPTrainer


class Validator:
    """Scores the student after the first stage and `checks` times in the run's second half, and keeps the best.

    The score is the mean Dice at the plan's spacing, with windows that overlap by a quarter.
    """

    def __init__(
        self, dataset: CachedVolumes, checks: int, patch_size: Sequence[int], slice_axis: int, one_piece: Sequence[int]
    ) -> None:
        self.dataset, self.one_piece = dataset, one_piece
        self.marks = np.linspace(0.5, 1, checks + 1)[1:]
        self.inferer = Windows(patch_size, validation_stride(patch_size), slice_axis)
        self.passed, self.step, self.dice, self.weights = 0, 0, -1.0, dict[str, Tensor]()

    def attach(self, trainer: DCPTrainer) -> None:
        if len(self.dataset):
            trainer.handler_parts["validator"] = self
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _after_step(self, trainer: DCPTrainer) -> None:
        schedule = trainer.schedule
        passed = int((self.marks * schedule.budget <= schedule.spent).sum())
        if passed > self.passed or schedule.just_switched:
            self.passed, dice = passed, self._score(trainer)
            trainer.state.output["figures"]["validation_dice"] = torch.tensor(dice)
            if dice >= self.dice:
                self.step, self.dice, self.weights = schedule.iteration, dice, plain_weights(trainer.network)

    @torch.no_grad()
    def _score(self, trainer: DCPTrainer) -> float:
        network, hardware, scores = deepcopy(trainer.network).eval(), trainer.hardware, []
        classes = len(self.dataset.transform.classes) + 1
        for index in range(ranks.rank(), len(self.dataset), ranks.size()):
            image, truth = self.dataset[index]
            assert truth is not None
            images = torch.tensor(image[None], dtype=torch.float32, device=hardware.device)
            guess = most_likely(self.inferer(images, lambda windows: hardware.forward(network, windows)))
            label = keep_largest(guess[0, 0].to("cpu", torch.uint8).numpy(), self.one_piece)
            ours, theirs, both = (
                np.bincount(x.ravel(), None, classes)[1:] for x in (label, truth, label[label == truth])
            )
            scores.append(np.ma.divide(2 * both, ours + theirs))  # masked where neither has the class
        everyone = np.ma.stack([score for part in ranks.gather(scores) for score in part])
        return float(np.ma.filled(everyone.mean(0).mean(), 1))

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("passed", "step", "dice", "weights")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
