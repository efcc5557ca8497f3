"""Changing a volume's layout in memory.

Files store the first axis fastest, and the rest of the code wants the last. On a CT, NumPy's own copy misses the
processor's cache at every voxel, and takes longer than reading the file.
"""

import numpy as np

FEW_VOXELS = 2**18  # these fit the cache, in any order


def contiguous(volume: np.ndarray) -> np.ndarray:
    """As `np.ascontiguousarray`, for a 3D array."""
    fastest = int(np.argmin(np.abs(volume.strides)))
    if fastest == 2 or volume.size <= FEW_VOXELS:
        return np.ascontiguousarray(volume)
    result = np.empty(volume.shape, volume.dtype)
    across = 1 - fastest  # each plane across this axis holds the fastest axis of both layouts
    for source, target in zip(np.moveaxis(volume, across, 0), np.moveaxis(result, across, 0), strict=True):
        target[...] = source.copy(order="K")
    return result
