"""From a channel's stored intensities to the network's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..cohort.measure import finite_sample

ROBUST_PERCENTILES = 0.1, 99.9  # beyond these lie a few extreme voxels: noise, metal, or a small hot lesion
FARTHEST = 3.0  # beyond a limit, in normalised units, so that padding such as -32768 counts little more than air


@dataclass(frozen=True)
class Normaliser:
    """Normalises any part of one channel, voxel by voxel, into float32.

    Args:
        low: the lower limit.
        high: the upper limit.
        centre: the value that becomes 0.
        spread: the difference that becomes 1.
        filler: stands in for voxels that are not finite.
        clip: whether values beyond the limits are clipped, or go on rising with the logarithm of their distance.
        keeps_zero: whether 0 lies outside the body, and so stays 0.
    """

    low: float
    high: float
    centre: float
    spread: float
    filler: float
    clip: bool
    keeps_zero: bool

    @classmethod
    def of(
        cls, channel: np.ndarray, box: tuple[slice, ...], kind: str, window: Sequence[float] | None, clip: bool = True
    ) -> Self:
        """By the statistics of the whole channel. Only a range without a `window` is that of the `box`."""
        sample = finite_sample(channel)
        filler = float(np.median(sample))
        low, high = -np.inf, np.inf
        if kind == "nonzero":
            sample = sample[sample != 0] if sample.any() else sample
            high = float(np.percentile(sample, ROBUST_PERCENTILES[1]))
        elif kind == "robust":
            low, high = map(float, np.percentile(sample, ROBUST_PERCENTILES))
            low, high = (low, high) if high > low else (-np.inf, np.inf)
        elif kind in ("ct", "range"):
            low, high = window or _range(_finite(channel[box], filler))
        sample = sample.clip(low, high).astype(np.float64)
        centre, spread = {
            "none": lambda: (0, 1),
            "ct": lambda: ((low + high) / 2, (high - low) / 4),
            "range": lambda: (low, high - low),
        }.get(kind, lambda: (sample.mean(), sample.std()))()
        return cls(float(low), float(high), centre, spread or 1, filler, clip, keeps_zero=kind == "nonzero")

    def __call__(self, stored: np.ndarray) -> np.ndarray:
        voxels = _finite(stored, self.filler)
        result = voxels.clip(self.low, self.high)
        excess = None if self.clip else voxels - result
        result -= self.centre
        result /= self.spread
        if excess is not None:
            result += np.sign(excess) * np.log1p(np.abs(excess) / np.float32(self.spread)).clip(max=FARTHEST)
        if self.keeps_zero:
            result[voxels == 0] = 0
        return result


def _finite(stored: np.ndarray, filler: float) -> np.ndarray:
    voxels = stored.astype(np.float32)
    np.copyto(voxels, filler, where=~np.isfinite(voxels))
    return voxels


def _range(voxels: np.ndarray) -> tuple[float, float]:
    return float(voxels.min()), float(voxels.max())
