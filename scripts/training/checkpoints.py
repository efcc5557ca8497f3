"""Checkpoints: everything that a run needs to go on."""

from collections.abc import Mapping
from pathlib import Path

from ignite.engine import Events

from ..method.base import Stateful
from ..model.migrations import FORMAT, check_format
from ..model.weights import ClassChange, is_finite, load, load_weights, save
from . import ranks
from .trainer import MethodTrainer


class Checkpointer:
    """Resumes a run, and saves it at intervals and at the end of each stage.

    Weights that are not finite never replace a good checkpoint.

    Args:
        path: the run's checkpoint.
        seconds: the time between checkpoints.
        pretrained: the file in which runs with the same first stage share its result.
        initial: the weights that a new run starts from.
        other_classes: how those weights carry over, if they are for other classes.
    """

    def __init__(
        self,
        path: Path,
        seconds: float,
        pretrained: Path | None = None,
        initial: Path | None = None,
        other_classes: ClassChange | None = None,
    ) -> None:
        self.path = path
        self.seconds = seconds
        self.pretrained = pretrained
        self.initial = initial
        self.other_classes = other_classes
        self._saved_at = 0.0

    def attach(self, trainer: MethodTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _start(self, trainer: MethodTrainer) -> None:
        stored = [path for path in (self.path, self.pretrained) if path and path.exists()]
        if stored:
            _restore(trainer, stored[0])
            self._saved_at = trainer.schedule.seconds
            print(f"Resuming after step {trainer.schedule.iteration}, from {stored[0]}")
        elif self.initial:
            load_weights(trainer.network, self.initial, self.other_classes)
            print(f"Starting from {self.initial}" + (", which has other classes" if self.other_classes else ""))
        ranks.wait()

    def _after_step(self, trainer: MethodTrainer) -> None:
        schedule = trainer.schedule
        if schedule.just_switched and self.pretrained:
            _save(trainer, self.pretrained, trainer.pretraining_state(), {})
        if schedule.just_switched or schedule.finished or schedule.seconds - self._saved_at >= self.seconds:
            _save(trainer, self.path, trainer.shared_state(), trainer.method.process_state())
            self._saved_at = schedule.seconds


def _save(
    trainer: MethodTrainer, path: Path, shared: Mapping[str, Stateful], per_process: Mapping[str, Stateful]
) -> None:
    content = {name: part.state_dict() for name, part in shared.items()}
    for name, part in per_process.items():
        content[name] = ranks.gather({key: tensor.cpu() for key, tensor in part.state_dict().items()})
    if ranks.rank() == 0 and is_finite(trainer.method.students):
        save({"format": FORMAT, **content}, path)


def _restore(trainer: MethodTrainer, path: Path) -> None:
    """A part that the file lacks starts afresh, as all those of self-training do after a shared first stage."""
    content = load(path)
    check_format(content.pop("format", None), path)
    if not content.get("loss_scaler"):  # it has a state only in float16
        content.pop("loss_scaler", None)
    for name, part in trainer.shared_state().items():
        if name in content:
            part.load_state_dict(content[name])
    for name, part in trainer.method.process_state().items():
        if name in content:
            part.load_state_dict(content[name][ranks.rank()])
