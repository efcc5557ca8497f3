"""Dice, Jaccard, HD95 and ASD, with MedPy's definitions and values."""

from collections.abc import Container, Iterator, Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..cohort.values import class_boxes
from ..labels.overlaps import Overlaps, class_mask

METRICS = ("dice", "jaccard", "hd95", "asd")


def _surface(mask: np.ndarray, spacing: np.ndarray, undrawn: np.ndarray | None) -> np.ndarray:
    """The positions of the voxels that have a face on the outside. What is not drawn is not known to be outside."""
    return np.argwhere(mask & ~ndimage.binary_erosion(mask if undrawn is None else mask | undrawn)) * spacing


def _distances(points: np.ndarray, to: np.ndarray) -> np.ndarray:
    return np.asarray(KDTree(to, balanced_tree=False, compact_nodes=False).query(points)[0])


def score_masks(
    prediction: np.ndarray, reference: np.ndarray, spacing: np.ndarray, undrawn: np.ndarray | None = None
) -> dict[str, float]:
    """The four metrics of two masks that are not empty. ASD goes from prediction to reference."""
    overlap = np.count_nonzero(prediction & reference)
    total = np.count_nonzero(prediction) + np.count_nonzero(reference)
    ours, theirs = _surface(prediction, spacing, undrawn), _surface(reference, spacing, undrawn)
    if not (len(ours) and len(theirs)):  # a scribble shows no outline, so its own voxels must do
        ours, theirs = _surface(prediction, spacing, None), _surface(reference, spacing, None)
    there, back = _distances(ours, theirs), _distances(theirs, ours)
    hd95 = np.percentile(np.concatenate([there, back]), 95)
    return dict(
        zip(METRICS, map(float, (2 * overlap / total, overlap / (total - overlap), hd95, there.mean())), strict=True)
    )


def score_classes(
    prediction: np.ndarray,
    reference: np.ndarray,
    spacing: np.ndarray,
    names: Sequence[object] = ("", ""),
    left_out: Container[int] = (),
    undrawn: np.ndarray | None = None,
    overlaps: tuple[Overlaps, Overlaps] = ({}, {}),
) -> Iterator[tuple[int, str, dict[str, float]]]:
    """For each class in either map, but for those `left_out`: the value, its status and its metrics.

    A class in only one of the two is "missed" or "spurious". It scores 0 for overlap, and the
    volume's diagonal for distance, which is worse than any real prediction could do. Both maps must be
    background wherever the reference is `undrawn`. `overlaps` are those of each map.
    """
    ours = class_boxes(prediction, overlaps[0], names[0])
    theirs = class_boxes(reference, overlaps[1], names[1])
    diagonal = float(np.linalg.norm(spacing * reference.shape))
    worst = {"dice": 0.0, "jaccard": 0.0, "hd95": diagonal, "asd": diagonal}
    for value in sorted(value for value in ours | theirs if value not in left_out):
        if value in ours and value in theirs:
            spans = zip(ours[value], theirs[value], strict=True)
            box = tuple(slice(max(0, min(a.start, b.start) - 1), max(a.stop, b.stop) + 1) for a, b in spans)
            unknown = None if undrawn is None else undrawn[box]
            predicted = class_mask(prediction[box], value, overlaps[0])
            drawn = class_mask(reference[box], value, overlaps[1])
            yield value, "scored", score_masks(predicted, drawn, spacing, unknown)
        else:
            yield value, "missed" if value in theirs else "spurious", worst
