"""Scores by case, read back from metrics.csv, and the interval of a mean."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import stats

from ..files import read_csv
from .metrics import METRICS


def case_scores(folder: Path) -> dict[str, np.ndarray]:
    """Per case and metric, the mean over the classes that it or its prediction has."""
    cases = defaultdict(list)
    for row in read_csv(folder / "metrics.csv"):
        cases[row["case"]].append([float(row[metric] or "nan") for metric in METRICS])
    return {name: np.ma.masked_invalid(scores).mean(0).filled(np.nan) for name, scores in cases.items()}


def case_dice(folder: Path) -> dict[str, float]:
    return {name: float(scores[METRICS.index("dice")]) for name, scores in case_scores(folder).items()}


def mean_interval(values: np.ndarray) -> tuple[float, float | None, float | None]:
    """The mean of the values that are not NaN, and its 95% confidence interval by Student's t."""
    values = values[~np.isnan(values)]
    mean = float(values.mean())
    if len(values) < 2:
        return mean, None, None
    half = float(stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values)))
    return mean, mean - half, mean + half
