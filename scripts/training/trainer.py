"""The trainer of both stages. A method is a choice of the objects it is given."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.engines import IterationEvents, SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..hardware import Hardware
from ..method.batch import REAL, Batch
from ..method.labeler import PseudoLabeler
from ..method.loss import DiceCrossEntropy
from ..method.mixers import CopyPaste, Mixer
from ..pipeline.augment import Warp
from ..pipeline.sample import UnlabeledSampler
from ..pipeline.stream import Stream
from . import ranks
from .schedule import Schedule, Step


class DCPTrainer(SupervisedTrainer):
    """Runs the schedule's steps as one epoch. `state.output` holds tensors that nothing has waited for."""

    def __init__(
        self,
        hardware: Hardware,
        max_epochs: int,
        schedule: Schedule,
        labeled: Stream,
        unlabeled: Stream,
        network: nn.Module,
        inferer: Inferer,
        optimizer: torch.optim.Optimizer,
        pretrain_mixer: CopyPaste,
        pretrain_loss: DiceCrossEntropy,
        pretrain_rate: Callable[[Step], float],
        labeler: PseudoLabeler,
        paths: Callable[[int], int],
        mixer: Mixer,
        loss_function: Callable[[Tensor, Batch, float], Tensor],
        rate: Callable[[Step], float],
        perturb: Callable[[Tensor], Tensor],
        pseudo_warp: Warp,
        train_handlers: Sequence[Any] = (),
    ) -> None:
        self.handler_parts: dict[str, Any] = {}  # handlers that have state put themselves here
        super().__init__(
            hardware.device,
            max_epochs,
            schedule,
            network,
            optimizer,
            loss_function,
            inferer=inferer,
            train_handlers=train_handlers,
            decollate=False,
        )
        self.logger.disabled = True  # ignite would print each error before it is raised
        self.hardware, self.schedule, self.labeled, self.unlabeled = hardware, schedule, labeled, unlabeled
        self.pretrain_mixer, self.pretrain_loss, self.pretrain_rate = (pretrain_mixer, pretrain_loss, pretrain_rate)
        self.labeler, self.paths, self.mixer, self.rate = labeler.to(hardware.device), paths, mixer, rate
        self.perturb, self.pseudo_warp = perturb, pseudo_warp
        self._student = DistributedDataParallel(network) if ranks.size() > 1 else network
        self.loss_scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)
        assert isinstance(unlabeled.sampler, UnlabeledSampler)
        self.finder = unlabeled.sampler

    def _iteration(self, engine: SupervisedTrainer, step: Step) -> dict[str, Any]:  # type: ignore[override]
        draw = self.labeled(step.rng)
        assert draw.label is not None
        labeled, names, figures = Batch.of(draw.image, draw.label, REAL), draw.crops.names, {}
        if step.pretraining:
            batch, kind = self.pretrain_mixer(labeled, step.rng), "pretraining"
            loss = self.pretrain_loss.supervised(self._predict(batch), batch)
            self._descend(loss, self.pretrain_rate(step))
        else:
            if step.index == 0:
                self.labeler.teachers.start_from(self.network)
                self.optimizer.state.clear()
            draw, path = self.unlabeled(step.rng), self.paths(step.index)
            pseudo, figures = self.labeler(draw.image, labeled, self.network, path, step.progress, step.rng)
            for stray in self.finder.observe(draw.crops, draw.undo(pseudo.label)):
                pseudo.label[stray] = 0
            batch = self.mixer(labeled, self.pseudo_warp.of_batch(pseudo), path, step.rng)
            loss = self.loss_function(self._predict(batch), batch, step.progress)
            self._descend(loss, self.rate(step))
            self.labeler.teachers.update(self.network, path, step.index)
            names, kind = names + draw.crops.names, "AB"[path]
        self.schedule.advance()
        return {"figures": {"loss": loss.detach(), **figures}, "cases": names, "batch": batch, "kind": kind}

    def _predict(self, batch: Batch) -> Tensor:
        logits = self.inferer(self.perturb(batch.image), lambda x: self.hardware.forward(self._student, x))
        self.fire_event(IterationEvents.FORWARD_COMPLETED)
        return batch.restore(logits)

    def _descend(self, loss: Tensor, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.loss_scaler.scale(loss).backward()
        self.fire_event(IterationEvents.BACKWARD_COMPLETED)
        self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        self.optimizer.zero_grad()
        ranks.average_statistics(self.network)

    def parts(self) -> dict[str, Any]:
        """Everything that has state, by its name in a checkpoint."""
        names = ("schedule", "network", "loss_scaler", "optimizer", "finder")
        labeler = {"teachers": self.labeler.teachers, "threshold": self.labeler.threshold}
        return {name: getattr(self, name) for name in names} | labeler | self.handler_parts
