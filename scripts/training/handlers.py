"""Handlers that watch training. None of them changes it."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ..cohort.cases import Case
from ..errors import InputError
from ..method.batch import PSEUDO, REAL, Batch, labeled_batch
from ..method.ensembles import ConflictCombating, Ensemble, FixedRule, PathTeacher, StagedSelective
from ..method.labeler import PseudoLabeler
from ..method.loss import SMOOTHING
from ..pipeline.cache import CachedVolumes, with_hidden_labels
from ..pipeline.sample import LabeledSampler
from ..pipeline.stream import Stream
from . import ranks
from .trainer import MethodTrainer


class Monitor:
    """Logs the means of the loss and the method's figures, and stops on a loss that is not finite.

    Args:
        log_dir: the folder for TensorBoard's files.
        interval: the steps between logs. It waits for the device only then.
    """

    def __init__(self, log_dir: Path, interval: int) -> None:
        self.log_dir = log_dir
        self.interval = interval
        self._pending: list[dict[str, Any]] = []

    def attach(self, trainer: MethodTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._open)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        trainer.add_event_handler(Events.COMPLETED, lambda: self._writer.close())

    def _open(self, trainer: MethodTrainer) -> None:
        folder = self.log_dir / f"rank-{ranks.rank()}" if ranks.rank() else self.log_dir
        self._writer = SummaryWriter(str(folder), purge_step=trainer.schedule.iteration + 1, flush_secs=2)

    def _after_step(self, trainer: MethodTrainer) -> None:
        outcome = trainer.outcome
        self._pending.append({"figures": {"loss": outcome.loss, **outcome.figures}, "cases": outcome.cases})
        step = trainer.schedule.iteration
        if step % self.interval and not trainer.schedule.finished:
            return
        series = defaultdict(list)
        for output in self._pending:
            for name, value in output["figures"].items():
                series[name].append(value)
        values = {name: torch.stack(tensors).cpu().numpy() for name, tensors in series.items()}
        for bad in np.flatnonzero(~np.isfinite(values["loss"])):
            self._writer.close()
            raise InputError(
                f"the loss is {values['loss'][bad]} at step {step - len(self._pending) + bad + 1}, on the cases "
                f"{', '.join(dict.fromkeys(self._pending[bad]['cases']))}. The last good checkpoint is kept. "
                "Look at those scans, or start a new run with a lower --learning_rate or --precision float32."
            )
        self._pending.clear()
        trainer.state.metrics = {name: float(array.mean()) for name, array in values.items()}
        for name, value in {**trainer.state.metrics, "learning_rate": trainer.optimizer.param_groups[0]["lr"]}.items():
            self._writer.add_scalar(name, value, step)


class ProgressBar:
    """One bar for the whole budget, redrawn seldom if it goes to a file."""

    def attach(self, trainer: MethodTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._open)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        trainer.add_event_handler(Events.COMPLETED, lambda: self._bar.close())

    def _open(self, trainer: MethodTrainer) -> None:
        self._bar = tqdm(
            desc="training",
            total=trainer.schedule.budget,
            initial=trainer.schedule.spent,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}",
            mininterval=0.5 if sys.stderr.isatty() else 20,
            maxinterval=60,
            miniters=0,
            disable=ranks.rank() > 0,
        )

    def _after_step(self, trainer: MethodTrainer) -> None:
        schedule = trainer.schedule
        loss = trainer.state.metrics.get("loss")
        self._bar.set_description_str("self-training" if schedule.switch else "on the labels", refresh=False)
        self._bar.set_postfix_str(f"step {schedule.iteration}" + (f", loss {loss:.3f}" if loss else ""), refresh=False)
        self._bar.update(min(schedule.spent, schedule.budget) - self._bar.n - 1e-9)


class PseudoLabelDice:
    """Scores each ensemble rule against the hidden labels, every `interval` steps.

    It has its own crops, random numbers and copies of the networks, so nothing of it reaches training.

    Args:
        unlabeled: the stream whose scans and cropping it takes.
        labeler: has the teachers.
        hidden: the unlabelled cases again, with their labels.
        interval: the steps between scores.
    """

    def __init__(self, unlabeled: Stream, labeler: PseudoLabeler, hidden: Sequence[Case], interval: int) -> None:
        self.labeler = labeler
        self.interval = interval
        source = unlabeled.sampler.dataset
        dataset = CachedVolumes(with_hidden_labels(source.data, hidden), source.transform, source.cache_dir)
        self.hidden = replace(unlabeled, sampler=LabeledSampler(dataset, unlabeled.sampler.cropping))
        self.rules: dict[str, Ensemble] = {
            "sse": StagedSelective(),
            "loose": FixedRule(loose=True),
            "strict": FixedRule(loose=False),
            "ccm": ConflictCombating(),
            "one_teacher": PathTeacher(),
        }

    def attach(self, trainer: MethodTrainer) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _after_step(self, trainer: MethodTrainer) -> None:
        step = trainer.state.batch
        if step.pretraining or (trainer.schedule.iteration % self.interval and not trainer.schedule.finished):
            return
        draw = self.hidden(step.rng)  # the step is over, and the next has a generator of its own
        truth = labeled_batch(draw)
        labeler, student = deepcopy((self.labeler, trainer.network))
        labeler.threshold.momentum = 0
        seed = int(step.rng.integers(2**32))
        for name, rule in self.rules.items():
            labeler.ensemble = rule
            torch.manual_seed(seed)  # every rule sees the same dropout
            pseudo, _ = labeler(draw.image, truth, student, 0, step.progress, step.rng)
            trainer.outcome.figures[f"pseudo_dice/{name}"] = self._dice(pseudo, truth)

    def _dice(self, pseudo: Batch, truth: Batch) -> torch.Tensor:
        """Over all classes together. A voxel that the ensemble ignores counts as background."""
        foreground = self.labeler.teachers.labels.foreground
        label = pseudo.label * (pseudo.source == PSEUDO) * (truth.source == REAL)
        overlap = ((label == truth.label) & foreground(label)).sum()
        size = foreground(label).sum() + foreground(truth.label).sum()
        return (2 * overlap + SMOOTHING) / (size + SMOOTHING)
