"""Whether a prediction stays the same when the scan is shown a little differently.

A network that has found a true boundary finds it again in a tilted scan of another contrast. One that has guessed
guesses otherwise, even where its probabilities claim to be sure.
"""

import itertools
import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
import torch
from monai.utils import ensure_tuple
from torch import Tensor
from torch.nn import functional as F

from ..labels.pieces import box_around
from ..labels.scheme import LabelScheme
from ..pipeline.sliding_windows import quick_inferer
from .model import Model, Postprocessor


class Look(NamedTuple):
    """One way to show a scan differently."""

    degrees: float  # of a turn within the slices
    contrast: float  # a factor on the normalised intensities


LOOKS = Look(20, 1.4), Look(-20, 0.65)  # enough to move a guessed boundary, and seldom a true one
CONTEXT = 0.25  # of a patch: how far around the foreground the network looks again


@torch.inference_mode()
def agreement(models: Sequence[Model], postprocessor: Postprocessor, image: Tensor, found: np.ndarray) -> np.ndarray:
    """Per class, the mean Dice between the indices `found` in the network's input `image` and those of each look.

    The `models` take turns, so that the looks of an ensemble also differ in their weights.
    """
    labels = postprocessor.labels
    box = box_around(labels.foreground(found), np.ceil(CONTEXT * np.array(models[0].inferer.extent)).astype(int))
    if box is None:
        return np.zeros(len(labels.classes))
    looks = (_look(model, image[:, *box], look) for look, model in zip(LOOKS, itertools.cycle(models)))
    again = (postprocessor(indices, certainty, (box, found.shape)) for indices, certainty in looks)
    return np.mean([_class_dice(labels, found[box], indices) for indices in again], 0)


def _look(model: Model, image: Tensor, look: Look) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's most likely index and its probability, turned back to where they are in `image`."""
    labels = model.preprocessor.labels
    axis = model.preprocessor.slice_axis
    shown = turned(image.movedim(axis + 1, 0) * look.contrast, look.degrees).movedim(0, axis + 1)
    windows = model.inferer
    quick = copy(model)
    patch = ensure_tuple(windows.roi_size)
    quick.inferer = quick_inferer(labels, patch, windows.slice_axis or 0, windows.network_strides)
    decisions = []
    for start, stop, offset, slab in quick.slabs(shown, axis):
        planes = slab.movedim(axis + 1, 0)[start - offset : stop - offset]
        decisions.append(labels.decide(turned(planes, -look.degrees)))
    certainty, indices = zip(*decisions, strict=True)
    return _joined(indices, axis).astype(np.uint8), _joined(certainty, axis)


def _joined(slabs: Sequence[Tensor], axis: int) -> np.ndarray:
    return torch.cat(list(slabs))[:, 0].movedim(0, axis).cpu().numpy()


def turned(planes: Tensor, degrees: float) -> Tensor:
    """Planes (plane, channel, row, column), each turned about its middle. Their edges fill the corners."""
    rows, columns = planes.shape[2:]
    cosine = math.cos(math.radians(degrees))
    sine = math.sin(math.radians(degrees))
    matrix = planes.new_tensor([[[cosine, -sine * rows / columns, 0], [sine * columns / rows, cosine, 0]]])
    places = F.affine_grid(matrix, [1, 1, rows, columns], align_corners=False).expand(len(planes), -1, -1, -1)
    return F.grid_sample(planes, places, padding_mode="border", align_corners=False)


def _class_dice(labels: LabelScheme, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two maps of indices. A class that neither has scores 0."""
    channels = labels.channels
    counts = np.bincount((first.astype(np.uint16) * channels + second).ravel(), minlength=channels**2)
    pairs = counts.reshape(channels, channels)
    members = labels.totals(np.eye(channels)[1:])  # (class, index)
    shared = (members @ pairs * members).sum(1)
    return 2 * shared / np.maximum(members @ (pairs.sum(0) + pairs.sum(1)), 1)
