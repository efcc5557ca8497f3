"""The Dice that a label map would score, if the model's probabilities were the chances of the truth."""

from typing import Any

import numpy as np

NEGLIGIBLE = 0.02  # smaller probabilities count as none, or a large background would outweigh a small structure


def expected_voxels(probabilities: Any) -> Any:
    """Per class without the background, from an array or a tensor of shape (channel, *space)."""
    classes = probabilities[1:]
    return (classes * (classes > NEGLIGIBLE)).sum((1, 2, 3))


def expected_dice(indices: np.ndarray, certainty: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Per class without the background. A class that is neither found nor expected scores 1.

    Args:
        indices: the label map.
        certainty: each voxel's probability of the class that it has in the label map.
        expected: the scan's `expected_voxels`.
    """
    inside = indices > 0
    channels = len(expected) + 1
    found = np.bincount(indices[inside], minlength=channels)[1:]
    overlap = np.bincount(indices[inside], certainty[inside], channels)[1:]
    return (2 * overlap + 1) / (found + expected + 1)
