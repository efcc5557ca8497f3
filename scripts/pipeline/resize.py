"""Scans and labels at another spacing, over the same field of view."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from ..labels.layout import contiguous

CHUNK_VOXELS = 2**19  # normalised and resampled at a time, so that they stay in the processor's cache
_SHORT_VALUES = np.arange(2**16, dtype=np.uint16)
_LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def resize(volume: Tensor, shape: Sequence[int]) -> Tensor:
    """Linear resampling of the last axes, by halves on the way down so that it does not alias."""
    leading = volume.shape[: -len(shape)]
    volume = volume.reshape(-1, 1, *volume.shape[-len(shape) :])
    while list(volume.shape[2:]) != list(shape):
        step = [max(target, (n + 1) // 2) for target, n in zip(shape, volume.shape[2:], strict=True)]
        volume = F.interpolate(volume, step, mode=_LINEAR[len(shape)])
    return volume.reshape(*leading, *shape)


def resize_channel(channel: np.ndarray, shape: Sequence[int], normalise: Callable[[np.ndarray], np.ndarray]) -> Tensor:
    """`resize` of the normalised channel, which is never held whole at its stored size."""
    channel = contiguous(channel)
    if channel.dtype.itemsize == 2 and channel.size > CHUNK_VOXELS:  # as most scans are stored: a table is quicker
        normalise = normalise(_SHORT_VALUES.view(channel.dtype)).take
        channel = channel.view(np.uint16)
    planes = torch.empty(len(channel), *shape[1:])
    step = max(1, CHUNK_VOXELS // channel[0].size)
    for start in range(0, len(channel), step):
        planes[start : start + step] = resize(torch.from_numpy(normalise(channel[start : start + step])), shape[1:])
    return resize(planes, shape)


def resize_label(indices: np.ndarray, shape: Sequence[int]) -> Tensor:
    """Each voxel takes the class that covers most of it. Each class is resampled only within its own box."""
    weights = [resize(torch.eye(old), [new]) for old, new in zip(indices.shape, shape, strict=True)]
    result = torch.zeros(*shape, dtype=torch.uint8)
    most = torch.zeros(*shape)
    background = torch.ones(*shape)
    for index, box in enumerate(ndimage.find_objects(indices), 1):
        if box is not None:
            cover, reached = _cover(indices[box] == index, [w[span] for w, span in zip(weights, box, strict=True)])
            result[reached].masked_fill_(cover > most[reached], index)
            most[reached].clamp_(min=cover)
            background[reached] -= cover
    # Exact ties are common when halving. Alternate who wins them, so that nothing grows or shrinks.
    signs = [1 - 2 * (torch.arange(n) % 2) for n in shape]
    background += 1e-4 * signs[0][:, None, None] * signs[1][:, None] * signs[2]
    return result.masked_fill_(background > most, 0)


def _cover(mask: np.ndarray, weights: Sequence[Tensor]) -> tuple[Tensor, tuple[slice, ...]]:
    """The share of each new voxel that `mask` covers, and the box of those that it reaches.

    `weights` has a matrix for each axis, from the mask's voxels to the new ones.
    """
    cover = torch.from_numpy(mask).float()
    box = []
    for matrix in weights:
        reached = matrix.any(0).nonzero().flatten().tolist() or [0]
        box.append(slice(reached[0], reached[-1] + 1))
        cover = torch.tensordot(cover, matrix[:, box[-1]], ([0], [0]))
    return cover, tuple(box)
