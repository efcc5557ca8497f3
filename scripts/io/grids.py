"""Whether two affines put voxels in the same places."""

import itertools
from collections.abc import Sequence

import numpy as np

GRID_TOLERANCE = 0.1  # voxels, at the corners of the volume
MOST_ROUNDING = 0.02  # of a voxel's side: a larger change of spacing or direction is no rounding
_MILLIMETRES = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1e3),
    "cm": 10.0,
    **dict.fromkeys(("um", "micron", "microns", "micrometer", "micrometre"), 1e-3),
    "nm": 1e-6,
}


def in_millimetres(unit: str) -> np.ndarray:
    """The affine from `unit` to millimetres. A header that names no known unit means millimetres."""
    return np.diag([*[_MILLIMETRES.get(unit.lower(), 1.0)] * 3, 1.0])


def steps_of(affine: np.ndarray) -> np.ndarray:
    """The spacing along each axis."""
    axes = affine[:3, :3]
    return np.asarray(np.linalg.norm(axes, axis=0))


def corners(shape: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.array([[*corner, 1] for corner in itertools.product(*((0, n) for n in shape))])


def offset_between(ours: np.ndarray, theirs: np.ndarray, shape: Sequence[int]) -> np.ndarray | None:
    """Their index of our first voxel, if each of our voxels is one of theirs and the axes run the same way."""
    to_theirs = np.linalg.solve(theirs, ours)
    start = to_theirs[:3, 3].round().astype(int)
    moves = (corners(shape) @ to_theirs.T - corners(shape))[:, :3]
    return start if np.abs(moves - start).max() <= GRID_TOLERANCE else None


def same_grid(ours: np.ndarray, theirs: np.ndarray, shape: Sequence[int]) -> bool:
    """Whether the voxels match one to one, or would if one header had not been rounded."""
    start = offset_between(ours, theirs, shape)
    if start is not None:
        return not start.any()
    error = np.abs(np.linalg.solve(theirs, ours) - np.eye(4))
    if error[:3, :3].max() > MOST_ROUNDING or error[:3, 3].max() > 0.5:
        return False
    our_steps, their_steps = steps_of(ours), steps_of(theirs)
    # Some formats store the matrix, and others its spacing and its directions.
    axes_match = _rounded(ours[:3, :3], theirs[:3, :3], 2) or (
        _rounded(our_steps, their_steps, 2) and _rounded(ours[:3, :3] / our_steps, theirs[:3, :3] / their_steps, 2)
    )
    return axes_match and bool(error[:3, 3].max() <= GRID_TOLERANCE or _rounded(ours[:3, 3], theirs[:3, 3], 1))


def _rounded(first: np.ndarray, second: np.ndarray, least_decimals: int) -> bool:
    """Whether either is the other, rounded to `least_decimals` or more."""
    difference = np.abs(first - second).max()
    for decimals in range(least_decimals, 6):
        unit = 10.0**-decimals
        is_round = any(np.allclose(x, x.round(decimals), rtol=1e-6, atol=1e-5) for x in (first, second))
        if is_round and difference <= 0.51 * unit:
            return True
    return bool(difference < 1e-5)
