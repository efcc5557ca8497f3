"""DTC: dual-task consistency (Luo et al., 2021)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ...networks.branches import SideHead, recording
from ..base import Forward
from .base import Lesson, Recipe, Rival

STEEPNESS = 1500  # of the sigmoid that turns a level set into a mask


def squared_distances(masks: Tensor) -> Tensor:
    """Each voxel's squared distance to its channel's mask. It is exact, and needs no copy to the host.

    Where the mask is empty, the result is more than any distance within the patch.
    """
    space = masks.shape[2:]
    far = sum(side**2 for side in space)
    dtype = torch.int16 if 2 * far <= torch.iinfo(torch.int16).max else torch.int32
    distances = (~masks).to(dtype) * far
    for side in space:  # one axis at a time, which then moves to the back
        planes = distances.movedim(2, 0).contiguous()
        places = torch.arange(side, dtype=dtype, device=masks.device).view(-1, *[1] * (masks.ndim - 1))
        nearest = planes.clone()
        candidate = torch.empty_like(planes)
        for place, plane in enumerate(planes):
            torch.minimum(nearest, torch.add(plane, (places - place).square(), out=candidate), out=nearest)
        distances = nearest.movedim(0, -1)
    return distances


def level_sets(one_hot: Tensor) -> Tensor:
    """Per class, the signed distance to its outline: 0 on it, -1 at its deepest voxel, and 1 furthest from it.

    A class that the crop lacks is 1 throughout.
    """
    space = tuple(range(2, one_hot.ndim))
    distances = squared_distances(one_hot).float().sqrt()
    to_other_class = distances.masked_fill(one_hot, torch.inf).amin(1, keepdim=True)
    inside = to_other_class * one_hot[:, 1:]
    outside = distances[:, 1:]
    signed = outside / outside.amax(space, True).clamp(min=1) - inside / inside.amax(space, True).clamp(min=1)
    return signed.masked_fill(inside == 1, 0)


def dual_task_consistency(level_set: Tensor, foreground: Tensor) -> Tensor:
    return F.mse_loss(torch.sigmoid(-STEEPNESS * level_set), foreground)


class DTC(Rival):
    """A second head predicts each class's level set, and the two heads must agree on the mask.

    Args:
        recipe: the parts that it shares with the default.
        level_set_weight: of the level sets' squared error on the labelled crops.
        weight: of the consistency, at the end of its ramp.
        ramp_length: the share of self-training that the ramp takes.
    """

    def __init__(
        self, recipe: Recipe, level_set_weight: float = 0.3, weight: float = 1.0, ramp_length: float = 1.0
    ) -> None:
        recipe.require_levels("dtc")
        recipe.require_whole_labels("dtc", "it needs the distance of every voxel to the outline")
        self.top = [recipe.network.decode[-1]]
        (features,) = recipe.probe(self.top)
        start = torch.zeros(recipe.labels.channels - 1)
        self.head = recipe.prepare(SideHead(features.shape[1], start, recipe.patch_size, gain=1))
        super().__init__(recipe, [self.head], weight, ramp_length)
        self.level_set_weight = level_set_weight

    def learn(self, lesson: Lesson, forward: Forward) -> tuple[Tensor, Tensor]:
        with recording(self.top) as features:
            logits = forward(self.student, lesson.images)
        level_set = self.run(self.head, features[0]).tanh()
        error = F.mse_loss(lesson.on_labeled(level_set), level_sets(self.labels.one_hot(lesson.labeled.label)))
        loss = lesson.supervised(logits) + self.level_set_weight * lesson.logged("level_set_error", error)
        if lesson.step.pretraining:
            return loss, logits
        consistency = dual_task_consistency(level_set, self.labels.activate(logits)[:, 1:])
        return loss + self.rising_weight(lesson) * lesson.logged("consistency", consistency), logits
