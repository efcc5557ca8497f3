"""Crops from the same place of several scans' anatomy, so that what is pasted between them fits its surroundings."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..labels.scheme import BACKGROUND
from .cache import CachedVolumes
from .sample import Cropping, LabeledSampler, Site

JITTER = 0.15  # of the patch, so that the network cannot count on foreground in a crop's middle
MISTAKE_SHARE = 0.45  # of the crops that are not aimed at the foreground: the rest explore the whole scan
NO_POINTS = np.zeros((0, 3), int)


def locate(
    site: Site, points: Mapping[int, np.ndarray], mistakes: np.ndarray, shape: np.ndarray, rng: Generator
) -> np.ndarray:
    """The voxel of one scan that stands for `site`.

    `points` are voxels of each class that the scan has, and `mistakes` are voxels of false foreground in it.
    """
    if site.index in points:
        own = points[site.index]
        nearest = np.square(own - own.mean(0) - site.offset).sum(1).argmin()
        return np.asarray(own[nearest] + site.jitter)
    if len(mistakes) and rng.random() < MISTAKE_SHARE:
        return np.asarray(rng.choice(mistakes))
    return np.asarray(site.fractions * shape).astype(int)


class AlignedSampler(LabeledSampler):
    """Draws one site for the whole batch, and crops each labelled scan there or where the model errs.

    Args:
        dataset: the labelled scans.
        cropping: what to crop.
    """

    def __init__(self, dataset: CachedVolumes, cropping: Cropping) -> None:
        super().__init__(dataset, cropping)
        self.mistakes: dict[int, np.ndarray] = {}  # by scan
        self.structures = [(index, group) for groups in self.points for index, group in groups.items()]
        self.scans_by_class = [
            [scan for scan in range(len(dataset)) if not self._leaves_open(scan, index)]
            for index in range(self.labels.channels)
        ]

    def draw_site(self, rng: Generator) -> Site:
        fractions = rng.random(3)
        if not self.structures or rng.random() >= self.cropping.foreground_share:
            return Site(BACKGROUND, np.zeros(3), np.zeros(3, int), fractions)
        index = rng.choice(sorted({index for index, _ in self.structures}))
        groups = [group for other, group in self.structures if other == index]
        group = groups[rng.integers(len(groups))]
        jitter = (rng.uniform(-JITTER, JITTER, 3) * self.patch).astype(int)
        return Site(int(index), rng.choice(group) - group.mean(0), jitter, fractions)

    def candidates(self, site: Site | None) -> list[int]:
        """A label that leaves the site's class open has nothing to teach there. One that rules it out has."""
        assert site is not None
        return self.scans_by_class[site.index]

    def _leaves_open(self, scan: int, index: int) -> bool:
        if index == BACKGROUND or index in self.points[scan]:
            return False
        return scan in self.drawn or index in self.dataset.undrawn_classes(scan)

    def centre(self, index: int, shape: np.ndarray, site: Site | None, rng: Generator) -> np.ndarray:
        assert site is not None
        return locate(site, self.points[index], self.mistakes.get(index, NO_POINTS), shape, rng)

    def state_dict(self) -> dict[str, Tensor]:
        return {str(index): torch.from_numpy(points) for index, points in self.mistakes.items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.mistakes = {int(index): points.numpy() for index, points in state.items()}
