"""The largest connected piece of each crop, found by tensor operations alone, so that a GPU waits for no host."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from ..labels.pieces import FOREGROUND

ROUNDS = 10  # of joining neighbouring groups. Each about halves their number, and organs need three or four.
JUMPS = 4  # in each round: a voxel's way to its group's leader gets 16 times shorter


def keep_largest_on_device(label: Tensor, classes: Iterable[int], channels: int) -> Tensor:
    """As `labels.pieces.keep_largest`, for class indices of shape (sample, 1, *space).

    The work is fixed, as asking whether it is done would be a wait. A crop that it does not suffice for stays as it is.
    """
    for index in classes:
        mask = label > 0 if index == FOREGROUND else label == index
        leaders = _leaders(mask)
        if index == FOREGROUND:  # by `balanced_size`, whose order this sum keeps
            sizes = torch.stack([_sizes(leaders, label == own).log1p() for own in range(1, channels)]).sum(0)
        else:
            sizes = _sizes(leaders, mask)
        largest = sizes.argmax(1, keepdim=True)  # of equals, the one that begins first
        is_settled = (_best_neighbours(leaders, mask) == leaders).all(1, keepdim=True)
        label = label.masked_fill(mask & (is_settled & (leaders != largest)).view_as(mask), 0)
    return label


def _leaders(mask: Tensor) -> Tensor:
    """As (sample, voxel): the place of the first voxel in each voxel's piece. The background leads itself."""
    own = torch.arange(mask[0].numel(), device=mask.device).expand(len(mask), -1)
    leaders = own
    for _ in range(ROUNDS):
        best = _best_neighbours(leaders, mask)
        # A voxel with a better neighbour tells its leader. The rest write to their own places, and so do not queue.
        leaders = best.scatter_reduce(1, torch.where(best < leaders, leaders, own), best, "amin")
        for _ in range(JUMPS):
            leaders = leaders.gather(1, leaders)
    return leaders


def _best_neighbours(leaders: Tensor, mask: Tensor) -> Tensor:
    """The first leader among each voxel of the mask and those that touch it."""
    nobody = leaders.shape[1]
    padded = F.pad(torch.where(mask, leaders.view(mask.shape), nobody), [1] * 2 * (mask.ndim - 2), value=nobody)
    for axis in range(2, mask.ndim):
        before, here, after = (padded.narrow(axis, start, mask.shape[axis]) for start in range(3))
        padded = before.minimum(here).minimum(after)
    return torch.where(mask.flatten(1), padded.flatten(1), leaders)


def _sizes(leaders: Tensor, counted: Tensor) -> Tensor:
    return torch.zeros_like(leaders, dtype=torch.float32).scatter_add_(1, leaders, counted.flatten(1).float())
