"""Connected components. Voxels that touch by a face, an edge or a corner are connected."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

FOREGROUND = 0  # in a list of classes: all of them together


def pieces(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mask's pieces, numbered from 1, and the size of each."""
    numbered, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return numbered, np.bincount(numbered[mask])[1:]


def balanced_size(sizes: np.ndarray) -> np.ndarray:
    """The geometric mean of the classes' sizes, given along the last axis.

    By this measure a structure with all its parts outweighs a larger blot of one class.
    """
    return np.asarray(np.expm1(np.log1p(sizes).mean(-1)))


def keep_largest(label: np.ndarray, classes: Iterable[int]) -> np.ndarray:
    """`label` with all but the largest piece of each of `classes`, in turn, made background."""
    label = label.copy()
    for index in classes:
        whole = label > 0 if index == FOREGROUND else label == index
        for box in ndimage.find_objects(whole.view(np.uint8)):
            mask = whole[box]
            numbered, sizes = pieces(mask)
            if len(sizes) > 1:
                if index == FOREGROUND:
                    owners = numbered[mask]
                    values = label[box][mask]
                    by_class = [np.bincount(owners[values == v], minlength=len(sizes) + 1) for v in np.unique(values)]
                    sizes = balanced_size(np.transpose(by_class)[1:])
                label[box][mask & (numbered != sizes.argmax() + 1)] = 0
    return label
