"""Dice, Jaccard, HD95 and ASD, with MedPy's definitions and values."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..cohort.cases import label_values

METRICS = ("dice", "jaccard", "hd95", "asd")


def _surface(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The positions of the voxels that have a face on the outside."""
    return np.argwhere(mask & ~ndimage.binary_erosion(mask)) * spacing


def _distances(points: np.ndarray, to: np.ndarray) -> np.ndarray:
    return np.asarray(KDTree(to, balanced_tree=False, compact_nodes=False).query(points)[0])


def score_masks(prediction: np.ndarray, reference: np.ndarray, spacing: np.ndarray) -> dict[str, float]:
    """The four metrics of two masks that are not empty. ASD goes from prediction to reference."""
    overlap, total = (
        np.count_nonzero(prediction & reference),
        np.count_nonzero(prediction) + np.count_nonzero(reference),
    )
    ours, theirs = _surface(prediction, spacing), _surface(reference, spacing)
    there, back = _distances(ours, theirs), _distances(theirs, ours)
    hd95 = np.percentile(np.concatenate([there, back]), 95)
    return dict(
        zip(METRICS, map(float, (2 * overlap / total, overlap / (total - overlap), hd95, there.mean())), strict=True)
    )


def score_classes(
    prediction: np.ndarray, reference: np.ndarray, spacing: np.ndarray, names: Sequence[object] = ("", "")
) -> Iterator[tuple[int, str, dict[str, float]]]:
    """For each label value in either map: the value, its status and its metrics.

    A class in only one of the two is "missed" or "spurious". It scores 0 for overlap, and the
    volume's diagonal for distance, which is worse than any real prediction could do.
    """
    ours, theirs = (set(label_values(*pair)) for pair in zip((prediction, reference), names, strict=True))
    diagonal = float(np.linalg.norm(spacing * reference.shape))
    for value in sorted(ours | theirs):
        if value in ours and value in theirs:
            a, b = prediction == value, reference == value
            box = ndimage.find_objects((a | b).view(np.uint8))[0]
            yield value, "scored", score_masks(a[box], b[box], spacing)
        else:
            yield (
                value,
                "missed" if value in theirs else "spurious",
                dict(zip(METRICS, (0.0, 0.0, diagonal, diagonal), strict=True)),
            )
