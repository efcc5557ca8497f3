"""Connected components. Voxels that touch by a face, an edge or a corner are connected."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage


def pieces(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mask's pieces, numbered from 1, and the size of each."""
    numbered, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return numbered, np.bincount(numbered[mask])[1:]


def keep_largest(label: np.ndarray, classes: Iterable[int]) -> np.ndarray:
    """`label` with all but the largest piece of each of `classes` turned to background."""
    label, boxes = label.copy(), dict(enumerate(ndimage.find_objects(label), 1))
    for index in classes:
        if (box := boxes.get(index)) is not None:
            mask = label[box] == index
            numbered, sizes = pieces(mask)
            if len(sizes) > 1:
                label[box][mask & (numbered != sizes.argmax() + 1)] = 0
    return label
