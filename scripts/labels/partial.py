"""Labels of which only a part is drawn: resampling them, and estimating the whole from that part."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from .pieces import box_around
from .scheme import BACKGROUND, UNDRAWN


def estimate_whole(label: np.ndarray, undrawn: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Each voxel near the drawn foreground takes the nearest drawn voxel's class, and the rest is background.

    It is good enough for sizes and places. Nothing is trained or scored on it.
    """
    foreground = (label != BACKGROUND) & ~undrawn
    whole = np.zeros_like(label)
    tight = box_around(foreground, np.zeros(3, int))
    if tight is None:
        return whole
    # A lone slice shows nothing of the depth. The structure is then taken to be as deep as its middle side.
    sides = np.array([span.stop - span.start for span in tight])
    depth = np.median(sides * spacing) / spacing
    box = box_around(foreground, np.where(sides == 1, depth // 2, 1).astype(int))
    nearest = ndimage.distance_transform_edt(undrawn[box], spacing, return_distances=False, return_indices=True)
    whole[box] = label[box][tuple(nearest)]
    return whole


def resize_partial(indices: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Each voxel takes the class that most of its drawn voxels have, so that no slice or scribble is lost."""
    for axis, (old, new) in enumerate(zip(indices.shape, shape, strict=True)):
        if new > old:
            indices = indices.take(_holders(new, old), axis)
    starts = [np.searchsorted(_holders(old, new), range(new)) for old, new in zip(indices.shape, shape, strict=True)]
    result = np.full(shape, UNDRAWN, np.uint8)
    most = np.zeros(shape, np.int32)
    # Exact ties are common when halving. Alternate who wins them, so that nothing grows or shrinks.
    wins_ties = sum(np.indices(shape, sparse=True)) % 2 == 0
    for index in np.setdiff1d(indices, [UNDRAWN]):
        votes = indices == index
        for axis in range(3):
            votes = np.add.reduceat(votes, starts[axis], axis, np.int32)
        result[(votes > most) | ((votes == most) & (votes > 0) & wins_ties)] = index
        np.maximum(most, votes, out=most)
    return result


def _holders(fine: int, coarse: int) -> np.ndarray:
    """Along one axis: the coarse voxel that holds each fine voxel's centre."""
    return ((np.arange(fine) + 0.5) * coarse / fine).astype(int)
