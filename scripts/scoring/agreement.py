"""How well predicted volumes agree with the labels', after Bland and Altman."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .statistics import mean_interval

LIMIT_SDS = 1.96  # 95% of normal differences lie within this many standard deviations of the bias
FEWEST_FOR_LIMITS = 3  # scans: the spread of two differences says next to nothing


@dataclass(frozen=True)
class Agreement:
    """One class's volumes over the held-out scans. A difference is the prediction less the label."""

    predicted: np.ndarray
    reference: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, str]], unit: str) -> "Agreement":
        """From that class's rows of metrics.csv, in "ml" or "voxels"."""
        return cls(*(np.array([float(row[f"{side}_{unit}"]) for row in rows]) for side in ("predicted", "reference")))

    @property
    def differences(self) -> np.ndarray:
        return np.asarray(self.predicted - self.reference)

    @property
    def bias(self) -> float:
        return float(self.differences.mean())

    @property
    def bias_interval(self) -> tuple[float, float] | None:
        _, low, high = mean_interval(self.differences)
        return None if low is None or high is None else (low, high)

    @property
    def limits(self) -> tuple[float, float] | None:
        if len(self.differences) < FEWEST_FOR_LIMITS:
            return None
        half = LIMIT_SDS * float(self.differences.std(ddof=1))
        return self.bias - half, self.bias + half
