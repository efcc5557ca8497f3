"""Oblique scans, such as those of the heart, whose slices lie about halfway between two anatomical axes.

Turned to the nearest axes, some would come out a quarter turn from the rest, with their slices across another axis.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from nibabel.affines import from_matvec
from nibabel.quaternions import angle_axis2mat

from .volume import Volume

NO_AXIS = "none"
THICKER = 1.5  # than both other axes, for an axis to be the one across the slices
OBLIQUE = 0.3, 0.8  # cosines between that and an anatomical axis: from 73 to 37 degrees
STRAIGHT = 0.9999  # the cosine from which there is nothing to turn
MOST = 0.9  # of a cohort's scans must lie no further than that from its usual axis


def slice_direction(scan: Volume) -> np.ndarray | None:
    """The unit vector from slice to slice in the world. None if the header does not show it."""
    _, middle, largest = np.sort(scan.steps)
    if scan.affine is None or largest < THICKER * middle:
        return None
    return np.asarray(scan.affine[:3, scan.steps.argmax()] / largest)


def usual_axis(directions: Sequence[np.ndarray | None]) -> int | str:
    """The anatomical axis that a cohort's slices lie across, if some of them are oblique to it."""
    if not directions:
        return NO_AXIS
    cosines = np.abs([np.zeros(3) if direction is None else direction for direction in directions])
    least = np.quantile(cosines, 1 - MOST, 0)
    axis = int(least.argmax())
    is_oblique = (OBLIQUE[0] <= cosines[:, axis]) & (cosines[:, axis] < OBLIQUE[1])
    return axis if least[axis] >= OBLIQUE[0] and is_oblique.any() else NO_AXIS


def straightened(scan: Volume, axis: int | str) -> Volume:
    """The same voxels, placed as if the patient had been turned until the slices lie across `axis`.

    It is only for choosing the canonical axes. A scan in quite another plane stays as it is.
    """
    direction = slice_direction(scan)
    if isinstance(axis, str) or direction is None or not OBLIQUE[0] <= abs(direction[axis]) < STRAIGHT:
        return scan
    pivot = np.cross(direction, np.sign(direction[axis]) * np.eye(3)[axis])
    turn = angle_axis2mat(np.arccos(abs(direction[axis])), pivot)
    return replace(scan, affine=from_matvec(turn) @ scan.placement)
