"""Connected components. Voxels that touch by a face, an edge or a corner are connected."""

from collections.abc import Iterable, Sequence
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
    for box in ndimage.find_objects(mask.view(np.uint8)):
        spans = zip(box, margin.tolist(), mask.shape, strict=True)
        return tuple(slice(max(0, span.start - extra), min(n, span.stop + extra)) for span, extra, n in spans)
    return None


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


def keep_sure(label: np.ndarray, certainty: np.ndarray, classes: Iterable[int]) -> np.ndarray:
    """`label` with the doubtful pieces of `classes` made background. The largest piece of each always stays.

    `certainty` is each voxel's probability of its class. A model that is not yet sure even of the largest piece
    is held to that piece's standard.
    """
    label = label.copy()
    for index in classes:
        for box in ndimage.find_objects((label == index).view(np.uint8)):
            mask = label[box] == index
            numbered, sizes = pieces(mask)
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
