"""Connected components. Voxels that touch by a face, an edge or a corner are connected."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

FOREGROUND = 0  # in a list of classes: all of them together
SURE = 0.95  # the probability from which a model is sure of a voxel
SURE_SHARE = 0.25  # of a piece's voxels: its core, as no model is sure of a surface
USUAL_RADIUS = 0.25  # how far a structure's usual place reaches, as a share of the scan
LEAST_CREDIT = 0.1  # of a piece far from that place, so that a large one still wins in another field of view

Credit = Callable[[int, np.ndarray], np.ndarray]  # from a class and its pieces' centroids to the weight of each
Frame = tuple[tuple[slice, ...], tuple[int, ...]]  # a box, and the shape of the scan that it lies in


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


def place_credit(distance: np.ndarray, least: float = LEAST_CREDIT) -> np.ndarray:
    """How much a piece counts at this distance from the usual place, as a share of the scan: from 1 down to `least`."""
    return np.asarray(least + (1 - least) * np.exp(-np.square(distance / USUAL_RADIUS)))


def _masks(label: np.ndarray, classes: Iterable[int]) -> Iterator[tuple[int, tuple[slice, ...], np.ndarray]]:
    """Each of `classes` that is present, with a box around it and its mask there, as `label` is by then."""
    if classes := list(classes):
        boxes = dict(enumerate([box_around(label > 0, np.zeros(label.ndim, int)), *ndimage.find_objects(label)]))
        for index in classes:
            if box := boxes.get(index):
                yield index, box, label[box] > 0 if index == FOREGROUND else label[box] == index


def keep_largest(label: np.ndarray, classes: Iterable[int], credit: Credit | None = None) -> np.ndarray:
    """`label` with all but the largest piece of each of `classes`, in turn, made background.

    With `credit`, each piece's size is weighed by its place.
    """
    label = label.copy()
    for index, box, mask in _masks(label, classes):
        numbered, sizes = pieces(mask)
        if len(sizes) > 1:
            owners = numbered[mask]
            weights = np.ones(len(sizes))
            if credit:
                centroids = np.transpose([np.bincount(owners, along)[1:] / sizes for along in mask.nonzero()])
                weights = credit(index, centroids + [side.start for side in box])
            if index == FOREGROUND:
                values = label[box][mask]
                by_class = [np.bincount(owners[values == v], minlength=len(sizes) + 1) for v in np.unique(values)]
                sizes = balanced_size(np.transpose(by_class)[1:])
            label[box][mask & (numbered != (weights * sizes).argmax() + 1)] = 0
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
        places: by class index, the middle of the class in the labels, as fractions of the scan. With a place, a
            class of `one_piece` prefers a piece there to a larger look-alike elsewhere.
    """

    one_piece: Sequence[int] = ()
    sure_pieces: Sequence[int] = ()
    places: Mapping[int, np.ndarray] = field(default_factory=dict)

    def __call__(self, label: np.ndarray, certainty: np.ndarray, frame: Frame | None = None) -> np.ndarray:
        """`frame` tells where the maps lie in the scan, if they are a part of it."""
        return keep_sure(self.main_pieces(label, self.one_piece, frame), certainty, self.sure_pieces)

    def main_pieces(self, label: np.ndarray, classes: Sequence[int], frame: Frame | None = None) -> np.ndarray:
        """`label` with one piece of each of `classes`: the largest, allowing for its place."""
        box, shape = frame or (tuple(slice(0, n) for n in label.shape), label.shape)

        def credit(index: int, centroids: np.ndarray) -> np.ndarray:
            place = np.mean([place for other, place in self.places.items() if index in (other, FOREGROUND)], 0)
            fractions = (centroids + [side.start for side in box] + 0.5) / shape
            return place_credit(np.linalg.norm(fractions - place, axis=1))

        has_places = self.places and set(classes) <= {FOREGROUND, *self.places}
        return keep_largest(label, classes, credit if has_places else None)
