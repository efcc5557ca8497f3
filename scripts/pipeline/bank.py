"""The bank: pseudo-labels of whole scans, and crops from those that can be trusted."""

from collections import defaultdict
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..io.volume import window
from .aligned import locate
from .cache import CachedVolumes
from .sample import Cropping, Sampler, Site, class_points, pick

BANK_VOXELS = 2**26  # beyond these, the oldest pseudo-labels make room, so that checkpoints stay small
FEWEST_KEPT = 8  # scans, however large they are
DOUBTFUL_SHARE = 0.3  # of the plausible scans: the least confident wait for better teachers
DOUBT_MARGIN = 0.02  # of confidence: a scan this near the median is never held back


@dataclass(frozen=True)
class Entry:
    """One scan's pseudo-label. Outside its box, all is background.

    Args:
        maps: two channels, the class indices and whether a voxel is left out of the loss.
        start: the box's first voxel in the scan.
        mistakes: voxels that a teacher took for foreground, and that cleaning made background.
        confidence: the teachers' own estimate of the label's Dice.
        plausible: whether its volumes are like those of the labels.
    """

    maps: np.ndarray
    start: np.ndarray
    mistakes: np.ndarray
    confidence: float
    plausible: bool

    @cached_property
    def points(self) -> dict[int, np.ndarray]:
        return {index: points + self.start for index, points in class_points(self.maps[0]).items()}


class Bank(Sampler):
    """Crops the admitted scans. A crop's label has the two channels of `Entry.maps`.

    Args:
        dataset: the unlabelled scans.
        cropping: what to crop.
        labeled: the labelled scans. Those that are partly drawn join the bank, for the teachers to fill in.
    """

    def __init__(self, dataset: CachedVolumes, cropping: Cropping, labeled: CachedVolumes | None = None) -> None:
        super().__init__(dataset if labeled is None else dataset.with_partial_labels(labeled), cropping)
        self.entries: dict[int, Entry] = {}  # by scan, the oldest first
        self.admitted: list[int] = []

    def add(self, index: int, entry: Entry) -> None:
        self.entries.pop(index, None)
        self.entries[index] = entry
        while len(self.entries) > FEWEST_KEPT and sum(e.maps[0].size for e in self.entries.values()) > BANK_VOXELS:
            del self.entries[next(iter(self.entries))]
        self._admit()

    def _admit(self) -> None:
        confidences = {index: float(entry.confidence) for index, entry in self.entries.items() if entry.plausible}
        doubtful, median = np.quantile(list(confidences.values()) or [0], (DOUBTFUL_SHARE, 0.5))
        least = min(doubtful, median - DOUBT_MARGIN)
        self.admitted = [index for index, confidence in confidences.items() if confidence >= least]

    def candidates(self, site: Site | None) -> list[int]:
        return self.admitted

    def aim(self, index: int, shape: np.ndarray, rng: Generator) -> np.ndarray | None:
        return pick(list(self.entries[index].points.values()), rng)

    def centre(self, index: int, shape: np.ndarray, site: Site | None, rng: Generator) -> np.ndarray | None:
        if site is None:
            return super().centre(index, shape, site, rng)
        return locate(site, self.entries[index].points, self.entries[index].mistakes, shape, rng)

    def crop_label(self, index: int, label: np.ndarray | None, start: np.ndarray, size: np.ndarray) -> np.ndarray:
        entry = self.entries[index]
        return window(entry.maps, start - entry.start, size.tolist())

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{index}.{field.name}": torch.from_numpy(np.asarray(getattr(entry, field.name)))
            for index, entry in self.entries.items()
            for field in fields(Entry)
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        stored: dict[int, dict] = defaultdict(dict)
        for key, tensor in state.items():
            index, name = key.split(".")
            stored[int(index)][name] = tensor.numpy()
        self.entries = {index: Entry(**values) for index, values in stored.items()}
        self._admit()
