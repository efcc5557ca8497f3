"""Which mirrors and quarter turns give scans that could have been in the cohort."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from .measure import THUMBNAIL, LabelFacts

MOST_SCANS = 300
TOLERANCE = 1.3  # how much further from its nearest neighbour a moved scan may be


def looks_natural(thumbnails: Sequence[np.ndarray], move: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Whether scans, once moved, resemble the others about as much as they did before."""
    scans = thumbnails[:MOST_SCANS]
    if len(scans) < 3:
        return False
    flat = np.array([scan.ravel() for scan in scans])
    likeness = flat @ flat.T
    # A scan's closest match may be the same person again, so the second closest is the yardstick.
    before, after = (
        np.median(1 - np.sort(similar - 2 * np.eye(len(scans)))[:, -2])
        for similar in (likeness, np.array([move(scan).ravel() for scan in scans]) @ flat.T)
    )
    return bool(after <= TOLERANCE * before)


def sidedness(labels: Sequence[LabelFacts], axis: int) -> str:
    """Why a mirror along `axis` would confuse the classes, or an empty string if it would not."""
    position = (np.arange(THUMBNAIL) + 0.5) / THUMBNAIL
    profiles = [{value: s.profiles[axis] / s.voxels for value, s in label.structures.items()} for label in labels]
    values = sorted({value for case in profiles for value in case})

    def spread(profile: np.ndarray) -> float:
        return float(np.sqrt(profile @ (position - profile @ position) ** 2))

    for a, b in itertools.combinations(values, 2):
        gaps = [
            (case[a] - case[b]) @ position / (spread(case[a]) + spread(case[b]) + 1e-6)
            for case in profiles
            if a in case and b in case
        ]
        if gaps and abs(np.median(gaps)) > 0.5:
            return f"classes {a} and {b} lie side by side"
    for value in values:
        pooled = np.mean([case[value] for case in profiles if value in case], 0)
        if np.minimum(pooled, pooled[::-1]).sum() < 0.5:
            return f"class {value} keeps to one side"
    return ""
