"""How large each class is along each axis, in a label and in a prediction."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import ndimage

from ..labels.scheme import LabelScheme

VOXEL_VARIANCE = 1 / 12  # of a voxel's own width, so that a structure in one slice still has a thickness


def spreads(indices: np.ndarray, labels: LabelScheme) -> Iterator[tuple[int, np.ndarray]]:
    """Each class that the map has, by its value, with the standard deviation of its voxels along each axis."""
    profiles = [np.zeros((labels.channels - 1, length)) for length in indices.shape]
    for row, box in enumerate(ndimage.find_objects(indices, labels.channels - 1)):
        if box is not None:
            mask = indices[box] == row + 1
            for axis, profile in enumerate(profiles):
                profile[row, box[axis]] = mask.sum(tuple({0, 1, 2} - {axis}))
    for value, *counts in zip(labels.classes.values(), *map(labels.totals, profiles), strict=True):
        if counts[0].any():
            variances = [np.cov(np.arange(len(count)), aweights=count, ddof=0) for count in counts]
            yield value, np.sqrt(np.add(variances, VOXEL_VARIANCE))


def usual_spreads(whole_labels: Iterable[np.ndarray], labels: LabelScheme) -> dict[str, list[float]]:
    """The median of each class's `spreads`, by its value as text, over the labels that have it."""
    found: dict[str, list[np.ndarray]] = {}
    for indices in whole_labels:
        for value, spread in spreads(indices, labels):
            found.setdefault(str(value), []).append(spread)
    return {value: np.median(rows, 0).round(2).tolist() for value, rows in found.items()}


def size_likeness(ratios: np.ndarray) -> float:
    """From 0 to 1, for a structure whose spreads are `ratios` times the usual ones.

    It is the Dice of two boxes of those sizes with one centre, and then the cube root, to compare lengths.
    """
    return float(np.cbrt(2 * np.minimum(ratios, 1).prod() / (1 + ratios.prod())))
