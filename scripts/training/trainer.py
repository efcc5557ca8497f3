"""The trainer, which runs any method through both stages."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from monai.engines import IterationEvents, SupervisedTrainer
from monai.inferers import Inferer
from monai.utils import CommonKeys as Keys
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from ..hardware import Hardware
from ..method.base import Method, Outcome, Stateful, Step
from . import ranks
from .schedule import Schedule


class MethodTrainer(SupervisedTrainer):
    """Runs the schedule's steps as one epoch, and fires MONAI's four events in each.

    After a step, `state.output` has a dictionary for each sample, with `image`, `label`, `pred` and the
    batch's `loss`, as MONAI's handlers expect. `outcome` has all that the method returned.

    Args:
        hardware: the device and the number format.
        max_epochs: 1, as the schedule is one epoch.
        schedule: yields the steps, until the budget is spent.
        method: owns the networks, and works out each step's loss.
        inferer: runs a student on its batch.
        optimizer: has the parameters of all the method's students.
        pretrain_rate: the learning rate of a step in the first stage.
        rate: the learning rate of a step in self-training.
        freeze_norms: the share of the budget after which batch norm keeps its statistics.
        train_handlers: objects with an `attach` method, as in any MONAI trainer.
    """

    outcome: Outcome

    def __init__(
        self,
        hardware: Hardware,
        max_epochs: int,
        schedule: Schedule,
        method: Method,
        inferer: Inferer,
        optimizer: torch.optim.Optimizer,
        pretrain_rate: Callable[[Step], float],
        rate: Callable[[Step], float],
        freeze_norms: float = 1,
        train_handlers: Sequence[Any] = (),
    ) -> None:
        self.hardware = hardware
        self.schedule = schedule
        self.method = method
        self.pretrain_rate = pretrain_rate
        self.rate = rate
        self.freeze_norms = freeze_norms
        self.handler_state: dict[str, Any] = {}  # handlers that have state put themselves here
        self.loss_scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)
        super().__init__(
            hardware.device,
            max_epochs,
            schedule,
            method.network,
            optimizer,
            loss_function=method.step,
            inferer=inferer,
            train_handlers=train_handlers,
            decollate=False,  # MONAI's way reads the loss on the host, and so waits for the device
        )
        self.logger.addFilter(_is_no_error)
        move_state(method, hardware.device)
        self._passes = {
            student: hardware.training_pass(DistributedDataParallel(student) if ranks.size() > 1 else student)
            for student in method.students
        }

    def _iteration(self, engine: SupervisedTrainer, step: Step) -> list[dict[str, Tensor]]:  # type: ignore[override]
        self.state.iteration = self.schedule.iteration + 1  # a resumed run counts on
        self.state.output = {}
        if not step.pretraining and step.index == 0:
            self.optimizer.state.clear()
            self.method.begin_self_training(step)

        self._freeze_norms_if_due()

        outcome = self.method.step(step, self._forward)
        self.state.output = {
            Keys.IMAGE: outcome.batch.image,
            Keys.LABEL: outcome.batch.label,
            Keys.PRED: outcome.logits,
            Keys.LOSS: outcome.loss,
        }
        self.fire_event(IterationEvents.LOSS_COMPLETED)

        self.loss_scaler.scale(outcome.loss).backward()
        self.fire_event(IterationEvents.BACKWARD_COMPLETED)

        self._update(self.pretrain_rate(step) if step.pretraining else self.rate(step))
        self.method.after_update(step)
        self.fire_event(IterationEvents.MODEL_COMPLETED)

        self.schedule.advance()
        self.outcome = replace(outcome, loss=outcome.loss.detach(), logits=outcome.logits.detach())
        return _by_sample(self.outcome)

    def _freeze_norms_if_due(self) -> None:
        """With a small batch, a network learns to lean on the batch's statistics, which prediction does not have."""
        if self.schedule.spent >= self.freeze_norms * self.schedule.budget:
            for layer in self.method.students.modules():
                if isinstance(layer, _BatchNorm):
                    layer.eval()

    def _forward(self, student: nn.Module, images: Tensor) -> Tensor:
        logits = self.inferer(images, self._passes[student])
        self.state.output = {Keys.IMAGE: images, Keys.PRED: logits}
        self.fire_event(IterationEvents.FORWARD_COMPLETED)
        return logits

    def _update(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        self.optimizer.zero_grad()
        ranks.average_statistics(self.method.students)

    def pretraining_state(self) -> dict[str, Stateful]:
        """What the first stage hands on to self-training, by its name in a checkpoint."""
        others = nn.ModuleList(student for student in self.method.students if student is not self.network)
        return {
            "schedule": self.schedule,
            "network": self.network,
            "other_students": others,
            "loss_scaler": self.loss_scaler,
            **self.handler_state,
        }

    def shared_state(self) -> dict[str, Stateful]:
        """All the state that is the same in every process."""
        return self.pretraining_state() | {"optimizer": self.optimizer} | self.method.shared_state()


def move_state(method: Method, device: torch.device) -> None:
    for part in (method.shared_state() | method.process_state()).values():
        if isinstance(part, nn.Module):
            part.to(device)


def _by_sample(outcome: Outcome) -> list[dict[str, Tensor]]:
    samples = zip(outcome.batch.image, outcome.batch.label, outcome.logits, strict=True)
    return [
        {Keys.IMAGE: image, Keys.LABEL: label, Keys.PRED: logits, Keys.LOSS: outcome.loss}
        for image, label, logits in samples
    ]


def _is_no_error(record: logging.LogRecord) -> bool:
    """ignite logs each error before it raises it, which would show the message twice."""
    return record.levelno < logging.ERROR
