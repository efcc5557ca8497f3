"""What the trainer and a method know of each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.random import Generator
from torch import Tensor, nn

from .batch import Batch

Forward = Callable[[nn.Module, Tensor], Tensor]  # runs a network on images, and returns float32 logits


class Stateful(Protocol):
    """Anything that a checkpoint can hold."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


@dataclass(frozen=True)
class Step:
    """One step of the schedule.

    Args:
        pretraining: whether it is in the first stage, which is on the labels alone.
        index: its number within the stage, from 0.
        progress: how much of the stage's budget is spent, from 0 to 1.
        rng: its own random numbers. They and PyTorch's follow from the seed and the step's number.
    """

    pretraining: bool
    index: int
    progress: float
    rng: Generator


@dataclass(frozen=True)
class Outcome:
    """What a method hands back from a step. It holds tensors, so that nothing waits for the device.

    Args:
        loss: the scalar to minimise.
        logits: the model's output for `batch`.
        batch: what the model was trained on.
        cases: the scans that the crops came from, to name if the loss is not finite.
        kind: a word for this kind of step. The report shows a batch of each kind.
        figures: scalars to log beside the loss.
    """

    loss: Tensor
    logits: Tensor
    batch: Batch
    cases: list[str]
    kind: str
    figures: dict[str, Tensor] = field(default_factory=dict)


class Method(ABC):
    """A way of training: its networks, its step and its state. The trainer runs any method.

    Args:
        network: the model, which is validated, saved and exported.
        students: every network that the optimiser trains. By default that is the model alone. A student may
            also be a module that holds the model and further heads.
    """

    def __init__(self, network: nn.Module, students: Sequence[nn.Module] = ()) -> None:
        self.network = network
        self.students = nn.ModuleList(students or [network])

    @abstractmethod
    def step(self, step: Step, forward: Forward) -> Outcome:
        """Draw a batch and work out its loss. `forward` runs one of the students."""

    def begin_self_training(self, step: Step) -> None:  # noqa: B027 (optional)
        """Set up for the second stage. This is called once, before that stage's first step."""

    def after_update(self, step: Step) -> None:  # noqa: B027 (optional)
        """Follow the optimiser's step, as teachers do."""

    def shared_state(self) -> dict[str, Stateful]:
        """The state beside the students that is the same in every process, by its name in a checkpoint."""
        return {}

    def process_state(self) -> dict[str, Stateful]:
        """The state that each process has for itself. Each `state_dict` must map names to tensors."""
        return {}
