"""Checkpoints: everything that a run needs to go on."""

from collections.abc import Container
from pathlib import Path

from ignite.engine import Events

from ..model.migrations import FORMAT, check_format
from ..model.weights import is_finite, load, load_weights, save
from . import ranks
from .trainer import DCPTrainer

_PRETRAINED = ("schedule", "network", "loss_scaler", "validator")  # self-training starts everything else afresh
_PER_PROCESS = ("finder", "threshold")


class Checkpointer:
    """Resumes from `path`, and saves there every `seconds` and at the end of each stage.

    Weights that are not finite never replace a good checkpoint. `pretrained` is where runs with the
    same first stage share its result. A new run starts from the weights in `initial`, which may be
    for `other_classes`.
    """

    def __init__(
        self,
        path: Path,
        seconds: float,
        pretrained: Path | None = None,
        initial: Path | None = None,
        other_classes: bool = False,
    ) -> None:
        self.path, self.seconds, self.pretrained = path, seconds, pretrained
        self.initial, self.other_classes = initial, other_classes
        self._saved = 0.0

    def attach(self, trainer: DCPTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._restore)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _restore(self, trainer: DCPTrainer) -> None:
        path = next((path for path in (self.path, self.pretrained) if path and path.exists()), None)
        if path is not None:
            content = load(path)
            check_format(content.pop("format", None), path)
            for name, part in trainer.parts().items():
                if name in content:
                    part.load_state_dict(content[name][ranks.rank()] if name in _PER_PROCESS else content[name])
            self._saved = trainer.schedule.seconds
            print(f"Resuming after step {trainer.schedule.iteration}, from {path}")
        elif self.initial:
            load_weights(trainer.network, self.initial, self.other_classes)
            print(f"Starting from {self.initial}" + (", which has other classes" if self.other_classes else ""))
        ranks.wait()

    def _after_step(self, trainer: DCPTrainer) -> None:
        schedule = trainer.schedule
        if schedule.just_switched and self.pretrained:
            self._save(trainer, _PRETRAINED, self.pretrained)
        if schedule.just_switched or schedule.finished or schedule.seconds - self._saved >= self.seconds:
            self._save(trainer, trainer.parts(), self.path)
            self._saved = schedule.seconds

    def _save(self, trainer: DCPTrainer, names: Container[str], path: Path) -> None:
        states = {name: part.state_dict() for name, part in trainer.parts().items() if name in names}
        for name in _PER_PROCESS:
            if name in states:
                states[name] = ranks.gather({key: tensor.cpu() for key, tensor in states[name].items()})
        if ranks.rank() == 0 and is_finite(trainer.network):
            save({"format": FORMAT, **states}, path)
