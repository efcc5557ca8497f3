"""Choosing the model on the validation list."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from torch import Tensor

from ..inference.sliding_windows import SlidingWindows
from ..labels.pieces import keep_largest
from ..model.weights import plain_weights
from ..pipeline.cache import CachedVolumes
from ..planning.sliding_windows import validation_stride
from . import ranks
from .trainer import MethodTrainer


class Validator:
    """Scores the model after the first stage and in the run's second half, and keeps its best weights.

    The score is the mean Dice at the plan's spacing, with windows that overlap by a quarter.

    Args:
        dataset: the validation cases.
        checks: how often to score in the second half.
        patch_size: the size of a sliding window.
        slice_axis: the axis across the slices, for a 2D network.
        one_piece: the class indices of which only the largest piece is kept.
    """

    def __init__(
        self, dataset: CachedVolumes, checks: int, patch_size: Sequence[int], slice_axis: int, one_piece: Sequence[int]
    ) -> None:
        self.dataset = dataset
        self.labels = dataset.transform.labels
        self.one_piece = one_piece
        self.marks = np.linspace(0.5, 1, checks + 1)[1:]
        self.inferer = SlidingWindows(self.labels, patch_size, validation_stride(patch_size), slice_axis)
        self.passed = 0
        self.step = 0
        self.dice = -1.0
        self.weights: dict[str, Tensor] = {}

    def attach(self, trainer: MethodTrainer) -> None:
        if len(self.dataset):
            trainer.handler_state["validator"] = self
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _after_step(self, trainer: MethodTrainer) -> None:
        schedule = trainer.schedule
        passed = int((self.marks * schedule.budget <= schedule.spent).sum())
        if passed > self.passed or schedule.just_switched:
            self.passed = passed
            dice = self._score(trainer)
            trainer.outcome.figures["validation_dice"] = torch.tensor(dice)
            if dice >= self.dice:
                self.step = schedule.iteration
                self.dice = dice
                self.weights = plain_weights(trainer.network)

    @torch.no_grad()
    def _score(self, trainer: MethodTrainer) -> float:
        network = deepcopy(trainer.network).eval()
        hardware = trainer.hardware
        scores = []
        for index in range(ranks.rank(), len(self.dataset), ranks.size()):
            image, truth = self.dataset[index]
            assert truth is not None
            images = torch.tensor(image[None], dtype=torch.float32, device=hardware.device)
            guess = self.labels.most_likely(self.inferer(images, lambda windows: hardware.forward(network, windows)))
            label = keep_largest(guess[0, 0].to("cpu", torch.uint8).numpy(), self.one_piece)
            ours, theirs, both = (
                np.bincount(x.ravel(), minlength=self.labels.channels)[1:]
                for x in (label, truth, label[label == truth])
            )
            scores.append(np.ma.divide(2 * both, ours + theirs))  # masked where neither has the class
        everyone = np.ma.stack([score for part in ranks.gather(scores) for score in part])
        return float(np.ma.filled(everyone.mean(0).mean(), 1))

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("passed", "step", "dice", "weights")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
