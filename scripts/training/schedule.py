"""The run's clock: one step counter across both stages, and the learning rate's course in each."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..method.base import Step
from . import ranks

FIRST_RATE = 0.05  # the share of the peak rate at which a warm-up starts, so that no step is wasted


class Schedule:
    """Yields steps until `iterations` or `minutes` are spent. The trainer calls `advance` after each.

    Every random draw of a step, NumPy's and PyTorch's, follows from the seed, the step's number and
    the process's rank, so resuming needs no saved random state.

    Args:
        seed: decides every random draw.
        iterations: the budget in steps.
        minutes: the budget in time, if there is none in steps.
        pretrain_share: the first stage's share of the budget.
        pretrain_iterations: its steps, in place of a share.
        processor_time: count this process's work alone, so that others on the machine take nothing from it.
    """

    def __init__(
        self,
        seed: int,
        iterations: int | None,
        minutes: float | None,
        pretrain_share: float | None,
        pretrain_iterations: int | None,
        processor_time: bool = False,
    ) -> None:
        self.clock = time.process_time if processor_time else time.monotonic
        self.seed = seed
        self.timed = iterations is None
        self.budget: float = iterations or 60 * (minutes or 0)
        self.pretrain_steps = None if pretrain_share == 1 else pretrain_iterations
        self.pretrain_budget = self.budget if self.pretrain_steps is not None else (pretrain_share or 0) * self.budget
        if not self.timed:
            self.pretrain_budget = round(self.pretrain_budget)
        self.iteration = 0
        self.seconds = 0.0
        self.switch: tuple[int, float] | None = None  # the step, and the budget spent, when self-training began
        self._tick = 0.0
        self._switch_if_due()

    @property
    def spent(self) -> float:
        return self.seconds if self.timed else self.iteration

    @property
    def finished(self) -> bool:
        return self.spent >= self.budget

    @property
    def just_switched(self) -> bool:
        return self.switch is not None and self.switch[0] == self.iteration

    def _progress(self) -> float:
        if self.switch is not None:
            return (self.spent - self.switch[1]) / (self.budget - self.switch[1])
        limits = [(self.spent, self.pretrain_budget), (self.iteration, self.pretrain_steps)]
        return max(used / limit if limit else 1 for used, limit in limits if limit is not None)

    def _switch_if_due(self) -> None:
        if self.switch is None and not self.finished and self._progress() >= 1:
            self.switch = self.iteration, self.spent

    def __iter__(self) -> Iterator[Step]:
        self._tick = self.clock()
        while not self.finished:
            rng = np.random.default_rng([self.seed, self.iteration, 0, ranks.rank()])
            torch.manual_seed(int(rng.integers(2**32)))
            first = self.switch[0] if self.switch else 0
            yield Step(self.switch is None, self.iteration - first, self._progress(), rng)

    def advance(self) -> None:
        now = self.clock()
        self.seconds = ranks.first_says(self.seconds + now - self._tick)  # one clock, so all stop together
        self.iteration = self.iteration + 1
        self._tick = now
        self._switch_if_due()

    def state_dict(self) -> dict[str, Any]:
        return {"iteration": self.iteration, "seconds": self.seconds, "switch": self.switch}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.iteration = state["iteration"]
        self.seconds = state["seconds"]
        self.switch = state["switch"]


@dataclass
class Cosine:
    """A linear rise over the first `warm_up` of the stage, under a cosine that ends at zero."""

    peak: float
    warm_up: float = 0.05

    def __call__(self, step: Step) -> float:
        rise = min(1, FIRST_RATE + step.progress / self.warm_up) if self.warm_up else 1
        return self.peak * rise * (1 + math.cos(math.pi * step.progress)) / 2


@dataclass
class Stepped:
    """`peak`, divided by ten at the start of each later one of the stage's equal `parts`."""

    peak: float
    parts: int = 1

    def __call__(self, step: Step) -> float:
        return self.peak * 0.1 ** math.floor(step.progress * self.parts + 1e-9)
