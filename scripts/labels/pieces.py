"""Connected components. Voxels that touch by a face, an edge or a corner are connected."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

FOREGROUND = 0  # in a list of classes: all of them together
SURE = 0.95  # the probability from which a model is sure of a voxel
SURE_SHARE = 0.25  # of a piece's voxels: its core, as no model is sure of a surface


def pieces(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mask's pieces, numbered from 1, and the size of each."""
    numbered, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return numbered, np.bincount(numbered[mask])[1:]


def box_around(mask: np.ndarray, margin: np.ndarray) -> tuple[slice, ...] | None:
    """The box around the mask, widened by `margin` as far as the array goes. An empty mask has none."""
    box = []
    for axis, extra in enumerate(margin.tolist()):
        filled = np.flatnonzero(mask.any(tuple(other for other in range(mask.ndim) if other != axis)))
        if not len(filled):
            return None
        box.append(slice(max(0, int(filled[0]) - extra), min(mask.shape[axis], int(filled[-1]) + 1 + extra)))
    return tuple(box)


def balanced_size(sizes: np.ndarray) -> np.ndarray:
    """The geometric mean of the classes' sizes, given along the last axis.

    By this measure a structure with all its parts outweighs a larger blot of one class.
    """
    return np.asarray(np.expm1(np.log1p(sizes).mean(-1)))


def _masks(label: np.ndarray, classes: Iterable[int]) -> Iterator[tuple[int, tuple[slice, ...], np.ndarray]]:
    """Each of `classes` that is present, with a box around it and its mask there, as `label` is by then."""
    if classes := list(classes):
        boxes = dict(enumerate([box_around(label > 0, np.zeros(label.ndim, int)), *ndimage.find_objects(label)]))
        for index in classes:
            if box := boxes.get(index):
                yield index, box, label[box] > 0 if index == FOREGROUND else label[box] == index


def keep_largest(label: np.ndarray, classes: Iterable[int]) -> np.ndarray:
    """`label` with all but the largest piece of each of `classes`, in turn, made background."""
    label = label.copy()
    for index, box, mask in _masks(label, classes):
        numbered, sizes = pieces(mask)
        if len(sizes) > 1:
            if index == FOREGROUND:
                owners = numbered[mask]
                values = label[box][mask]
                by_class = [np.bincount(owners[values == v], minlength=len(sizes) + 1) for v in np.unique(values)]
                sizes = balanced_size(np.transpose(by_class)[1:])
            label[box][mask & (numbered != sizes.argmax() + 1)] = 0
    return label


def keep_sure(label: np.ndarray, certainty: np.ndarray, classes: Iterable[int]) -> np.ndarray:
    """`label` with the doubtful pieces of `classes` made background. The largest piece of each always stays.

    `certainty` is each voxel's probability of its class. A model that is not yet sure even of the largest piece
    is held to that piece's standard.
    """
    label = label.copy()
    for index, box, mask in _masks(label, classes):
        numbered, sizes = pieces(mask)
        if len(sizes) > 1:
            owners = numbered[mask] - 1
            values = certainty[box][mask]
            limit = min(SURE, np.median(values[owners == sizes.argmax()]))
            sure = np.bincount(owners, values >= limit) >= SURE_SHARE * sizes
            label[box][mask] = index * sure[owners]
    return label


@dataclass(frozen=True)
class PieceRule:
    """Which pieces of a whole scan's label map stay. A class in neither list keeps them all.

    Args:
        one_piece: the class indices that keep only their largest piece.
        sure_pieces: the class indices that keep their largest piece, and every other that the model is sure of.
    """

    one_piece: Sequence[int] = ()
    sure_pieces: Sequence[int] = ()

    def __call__(self, label: np.ndarray, certainty: np.ndarray) -> np.ndarray:
        return keep_sure(keep_largest(label, self.one_piece), certainty, self.sure_pieces)
