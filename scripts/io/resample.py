"""Voxels carried from one grid to another through world space."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage


def resample_mask(mask: np.ndarray, to_source: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The nearest voxel for each of a grid's, and 0 outside. `to_source` maps that grid's indices to the mask's."""
    if mask.shape == tuple(shape) and np.allclose(to_source, np.eye(len(to_source)), atol=1e-4):
        return mask
    return ndimage.affine_transform(mask, to_source, output_shape=tuple(shape), order=0, mode="grid-constant")


def resample_channel(channel: np.ndarray, to_source: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, float]:
    """The channel, interpolated linearly, and the share of the grid that it covers. Elsewhere is its least value."""
    values = ndimage.affine_transform(channel, to_source, 0, tuple(shape), np.float32, order=1, mode="nearest")
    covered = resample_mask(np.ones(channel.shape, bool), to_source, shape)
    values[~covered] = np.nanmin(channel)
    return values, float(covered.mean())
