"""Checkpoints: written atomically, versioned, and loaded without running any pickled code."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from torch import nn

from ..errors import InputError
from ..files import atomic
from . import ranks
from .run import FORMAT, check_format
from .trainer import DCPTrainer

_PRETRAINED = ("schedule", "network", "loss_scaler")  # self-training starts everything else afresh
_PER_PROCESS = ("finder", "threshold")


def save(content: Any, path: Path) -> None:
    with atomic(path) as file:
        torch.save(content, file)


def load(path: Path) -> Any:
    try:
        return torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a damaged archive fails in many ways
        raise InputError(f"{path}: damaged, or holds more than tensors. Restore it from a copy.") from error


def is_finite(network: nn.Module) -> bool:
    return bool(torch.stack([tensor.isfinite().all() for tensor in network.state_dict().values()]).all())


class Checkpointer:
    """Resumes from `path`, and saves there every `seconds` and at the end of each stage.

    Weights that are not finite never replace a good checkpoint. `pretrained` is where runs with the
    same first stage share its result.
    """

    def __init__(self, path: Path, seconds: float, pretrained: Path | None = None) -> None:
        self.path, self.seconds, self.pretrained = path, seconds, pretrained
        self._saved = 0.0

    def attach(self, trainer: DCPTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._restore)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _restore(self, trainer: DCPTrainer) -> None:
        path = next((path for path in (self.path, self.pretrained) if path and path.exists()), None)
        if path is not None:
            content = load(path)
            check_format(content.pop("format", None), path)
            for name, state in content.items():
                trainer.parts()[name].load_state_dict(state[ranks.rank()] if name in _PER_PROCESS else state)
            self._saved = trainer.schedule.seconds
            print(f"Resuming after step {trainer.schedule.iteration}, from {path}")
        ranks.wait()

    def _after_step(self, trainer: DCPTrainer) -> None:
        schedule = trainer.schedule
        switching = schedule.switch is not None and schedule.switch[0] == schedule.iteration
        if switching and self.pretrained:
            self._save(trainer, _PRETRAINED, self.pretrained)
        if switching or schedule.finished or schedule.seconds - self._saved >= self.seconds:
            self._save(trainer, trainer.parts(), self.path)
            self._saved = schedule.seconds

    def _save(self, trainer: DCPTrainer, names: Iterable[str], path: Path) -> None:
        states = {name: trainer.parts()[name].state_dict() for name in names}
        for name in _PER_PROCESS:
            if name in states:
                states[name] = ranks.gather({key: tensor.cpu() for key, tensor in states[name].items()})
        if ranks.rank() == 0 and is_finite(trainer.network):
            save({"format": FORMAT, **states}, path)
