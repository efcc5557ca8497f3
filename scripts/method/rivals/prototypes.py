"""Embeddings of single voxels, and a memory of some for each class. No shape here depends on a tensor's values."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EMBEDDING = 32  # channels, in SS-Net and CAML alike


def perceptron(width: int, out: int = EMBEDDING, slope: float = 0.0) -> nn.Module:
    """Its norm keeps no statistics, so freezing the networks' norms leaves it working."""
    norm = nn.BatchNorm1d(EMBEDDING, track_running_stats=False)
    return nn.Sequential(nn.Linear(width, EMBEDDING), norm, nn.LeakyReLU(slope), nn.Linear(EMBEDDING, out))


def by_channel(maps: Tensor, features: Tensor) -> Tensor:
    """`maps` on the grid of `features`, as (channel, voxel). The voxels of all samples count on."""
    if maps.shape[2:] != features.shape[2:]:
        maps = F.interpolate(maps.float(), features.shape[2:], mode="nearest-exact").to(maps.dtype)
    return maps.transpose(0, 1).flatten(1)


def draw_voxels(masks: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """From masks as (class, voxel): `count` random voxels of each class, and whether the class has any."""
    running = masks.cumsum(1, dtype=torch.int32)
    sizes = running[:, -1:]
    ranks = (torch.rand(len(masks), count, device=masks.device) * sizes).int()
    return torch.searchsorted(running, ranks, right=True).clamp(max=masks.shape[1] - 1), sizes[:, 0] > 0


def features_at(features: Tensor, voxels: Tensor) -> Tensor:
    """As (voxel, channel), for voxels that are numbered as in `by_channel`."""
    return features.movedim(1, -1).flatten(0, -2).index_select(0, voxels.flatten()).float()


class Prototypes(nn.Module):
    """Embeddings of labelled voxels that were predicted rightly.

    Args:
        classes: how many classes have prototypes.
        count: how many each has.
    """

    embeddings: Tensor  # (class, prototype, channel)
    known: Tensor  # per class: has it had any yet?

    def __init__(self, classes: int, count: int) -> None:
        super().__init__()
        self.register_buffer("embeddings", torch.zeros(classes, count, EMBEDDING))
        self.register_buffer("known", torch.zeros(classes, dtype=torch.bool))

    def renew(self, embeddings: Tensor, found: Tensor, share: float = 1.0) -> None:
        """Replace this `share` of the prototypes of each class that was `found`, or all if they are its first."""
        due = torch.rand_like(self.embeddings[..., :1]) < share
        replaced = found[:, None, None] & (due | ~self.known[:, None, None])
        self.embeddings = torch.where(replaced, embeddings.detach(), self.embeddings)
        self.known = self.known | found
