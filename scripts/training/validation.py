"""Choosing the model on the validation list."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from torch import Tensor

from ..labels.pieces import PieceRule
from ..model.weights import plain_weights
from ..pipeline.cache import CachedVolumes
from ..pipeline.sliding_windows import quick_inferer
from . import ranks
from .trainer import MethodTrainer


class Validator:
    """Scores the model after the first stage and in the run's second half, and keeps its best weights.

    The score is the mean Dice at the plan's spacing, with whole scans or windows that overlap by a quarter.
    Only drawn voxels and classes count.

    Args:
        dataset: the validation cases.
        checks: how often to score in the second half.
        patch_size: the size of a sliding window.
        slice_axis: the axis across the slices, for a 2D network.
        one_piece: the class indices of which only the largest piece is kept.
        sure_pieces: those that also keep the pieces that the model is sure of.
        network_strides: the steps down of a network that takes whole scans.
        places: see `PieceRule`.
    """

    def __init__(
        self,
        dataset: CachedVolumes,
        checks: int,
        patch_size: Sequence[int],
        slice_axis: int,
        one_piece: Sequence[int],
        sure_pieces: Sequence[int] = (),
        network_strides: Sequence[Sequence[int]] | None = None,
        places: Mapping[int, np.ndarray] | None = None,
    ) -> None:
        self.dataset = dataset
        self.labels = dataset.transform.labels
        self.piece_rule = PieceRule(one_piece, sure_pieces, places or {})
        self.marks = np.linspace(0.5, 1, checks + 1)[1:]
        self.inferer = quick_inferer(self.labels, patch_size, slice_axis, network_strides)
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
        hardware = trainer.hardware
        network = hardware.frozen(trainer.network)
        scores = []
        for index in range(ranks.rank(), len(self.dataset), ranks.size()):
            images, truth = self.dataset.whole_scan(index, hardware.device)
            assert truth is not None
            probabilities = self.inferer(images, lambda windows: hardware.forward(network, windows))
            label = self.piece_rule(*self.labels.label_map(probabilities))
            drawn = self.labels.drawn(truth)
            label = label[drawn]
            truth = truth[drawn]
            ours, theirs, both = (
                np.bincount(x.ravel(), minlength=self.labels.channels)[1:]
                for x in (label, truth, label[label == truth])
            )
            is_drawn = np.isin(range(1, self.labels.channels), self.dataset.undrawn_classes(index), invert=True)
            scores.append(np.ma.divide(2 * both, (ours + theirs) * is_drawn))  # masked where there is none to score
        everyone = np.ma.stack([score for part in ranks.gather(scores) for score in part])
        return float(np.ma.filled(everyone.mean(0).mean(), 1))

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("passed", "step", "dice", "weights")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
