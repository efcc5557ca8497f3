"""Finding where the model takes other tissue for the target in the labelled scans, to crop there more often."""

from functools import partial

import torch
from torch import nn

from ..hardware import Hardware
from ..pipeline.aligned import AlignedSampler
from ..pipeline.sample import spread_points
from ..pipeline.sliding_windows import SlidingWindows
from .base import Stateful, Step
from .rota import Rota


class MistakeFinder:
    """Predicts whole labelled scans in turn, and tells the sampler of their false foreground.

    Args:
        sampler: crops the labelled scans.
        inferer: runs a network over a whole scan.
        hardware: runs a network on images.
        effort: see `Rota`.
        rounds: see `Rota`.
    """

    def __init__(
        self,
        sampler: AlignedSampler,
        inferer: SlidingWindows,
        hardware: Hardware,
        effort: float = 0.1,
        rounds: int = 12,
    ) -> None:
        self.sampler = sampler
        self.inferer = inferer
        self.hardware = hardware
        self.rota = Rota(sampler, effort, rounds)
        self.restart()

    def restart(self) -> None:
        """Begin a stage. It owes nothing to the one before, so that runs can share their first stage."""
        self.sampler.mistakes = {}
        self.rota.restart(first_turn=1 / self.rota.rounds)

    @torch.no_grad()
    def __call__(self, step: Step, network: nn.Module) -> None:
        labels = self.sampler.labels
        for index in self.rota.due(step):
            images, truth = self.sampler.dataset.whole_scan(index, self.hardware.device)
            predict = partial(self.hardware.forward, self.hardware.frozen(network))
            guess, _ = labels.label_map(self.inferer(images, predict))
            assert truth is not None
            wrong = guess != labels.overlay(guess, truth, self.sampler.dataset.undrawn_classes(index))
            self.sampler.mistakes[index] = spread_points(labels.foreground(guess) & wrong)

    def state(self) -> dict[str, Stateful]:
        return {"mistakes": self.sampler, "mistakes_rota": self.rota}
