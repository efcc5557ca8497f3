"""Which whole scan to pass through a network next, so that such passes take a steady share of training."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..pipeline.sample import Sampler
from .base import Step


class Rota:
    """Hands out the scans in turn. Work is counted in voxels, and not in time, so that a run repeats exactly.

    Args:
        sampler: has the scans, and the size of a step's batch.
        effort: the voxels of whole scans that each step earns, as a share of its batch's.
        rounds: how often a scan may have its turn in one stage.
        interval: the steps from one batch of turns to the next.
    """

    def __init__(self, sampler: Sampler, effort: float, rounds: int, interval: int = 1) -> None:
        self.dataset = sampler.dataset
        self.earned = interval * effort * sampler.cropping.batch_size * math.prod(sampler.cropping.patch_size)
        self.rounds = rounds
        self.interval = interval
        self.restart(0.0)

    def restart(self, first_turn: float) -> None:
        """Begin a stage, in which no scan has its turn before the progress `first_turn`."""
        self.balance = 0.0
        self.next_turns = np.full(len(self.dataset), first_turn)

    def due(self, step: Step, at_least: int = 0) -> Iterator[int]:
        """The scans that this step can afford. The first `at_least` of them are free."""
        if step.index % self.interval:
            return
        # A raised budget sets the progress back.
        self.next_turns = np.minimum(self.next_turns, step.progress + 1 / self.rounds)
        self.balance = min(self.balance, 0) + self.earned
        while (at_least > 0 or self.balance > 0) and (self.next_turns <= step.progress).any():
            index = int(step.rng.choice(np.flatnonzero(self.next_turns == self.next_turns.min())))
            last_in_line = np.nextafter(self.next_turns.max(), np.inf)
            self.next_turns[index] = max(step.progress + 1 / self.rounds, last_in_line)
            self.balance -= 0 if at_least > 0 else self.dataset[index][0][0].size
            at_least -= 1
            yield index

    def state_dict(self) -> dict[str, Tensor]:
        return {"balance": torch.tensor(self.balance, dtype=torch.float64), "next_turns": torch.tensor(self.next_turns)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.balance = float(state["balance"])
        self.next_turns = state["next_turns"].numpy()
