"""How far a prediction can be trusted, judged without a label."""

import numpy as np
from scipy import ndimage

from ..cohort.measure import count_faces
from ..labels.expected_dice import expected_dice
from .segment import Segmentation, Segmenter

SURFACE_ERROR = 0.25  # voxels: how far, on average, a surface that is drawn on a grid lies from the true one


def judge(segmenter: Segmenter, result: Segmentation) -> tuple[float, list[str], bool]:
    """The confidence, from 0 to 1; reasons for doubt; and whether the scan is unlike the training scans.

    Confidence is the mean expected Dice of the classes that are predicted, or that every label had.
    """
    present = result.voxels > 0
    wanted = np.isin(list(segmenter.classes.values()), segmenter.profile.always if segmenter.profile else [])
    missing = [name for name, is_missing in zip(segmenter.classes, wanted & ~present, strict=True) if is_missing]
    flags = [f"no {name}" for name in missing] if present.any() else ["empty"]
    if unusual := _unusual(segmenter, result):
        flags.append(f"unlike the training scans in {', '.join(unusual)}")
    return float(class_confidences(result)[present | wanted].mean()) if present.any() else 0.0, flags, bool(unusual)


def class_confidences(result: Segmentation) -> np.ndarray:
    """Per class: its expected Dice, less the usual error of its surface. A class that was not found has 0."""
    certainty = result.prepared.grid.to_canonical(result.certainty)[result.box]
    scores = expected_dice(result.indices[result.box], certainty, result.expected_voxels, _surface_error(result))
    return np.where(result.voxels > 0, scores, 0)


def _surface_error(result: Segmentation) -> np.ndarray:
    """Per class: the voxels that its surface sweeps in moving by SURFACE_ERROR.

    That distance is on the network's grid, or on the scan's if it is coarser.
    """
    prepared = result.prepared
    steps = np.maximum([side.stop - side.start for side in prepared.box] / np.array(prepared.image.shape[1:]), 1)
    indices = result.indices[result.box]
    boxes = enumerate(ndimage.find_objects(indices, len(result.voxels)), 1)
    faces = [count_faces(indices[box] == index) @ steps if box else 0 for index, box in boxes]
    return SURFACE_ERROR * np.array(faces)


def _unusual(segmenter: Segmenter, result: Segmentation) -> list[str]:
    """In what the scan differs from the first model's training scans."""
    grid = result.prepared.grid.canonical()
    image = result.prepared.image.numpy()
    return segmenter.profile.unusual(image, np.array(grid.shape), grid.spacing) if segmenter.profile else []
