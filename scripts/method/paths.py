"""Rules that pick path A or B for a self-training step, from the seed and the step's number alone."""

from bisect import bisect_right
from dataclasses import dataclass

from numpy.random import default_rng

A, B = range(2)
PATH_NAMES = ("A", "B")
_STREAM = 1  # keeps these draws apart from the step's others


@dataclass
class RandomPath:
    """Either path, with equal chance."""

    seed: int

    def __call__(self, step: int) -> int:
        return int(default_rng([self.seed, step, _STREAM]).integers(2))


@dataclass
class FixedPath:
    """Always `path`, which is "A" or "B"."""

    path: str

    def __call__(self, step: int) -> int:
        return PATH_NAMES.index(self.path)


class ForcedSwitching:
    """Stay on a path for a period drawn from 1 to half an epoch of the unlabelled scans, then switch."""

    def __init__(self, seed: int, scans: int, batch_size: int) -> None:
        self.longest = max(1, round(scans / batch_size / 2))
        self._rng = default_rng([seed, 0, _STREAM])
        self._switches = [0]

    def __call__(self, step: int) -> int:
        while self._switches[-1] <= step:
            self._switches.append(self._switches[-1] + int(self._rng.integers(self.longest)) + 1)
        return (bisect_right(self._switches, step) - 1) % 2
