"""The values of a label map, and how a label map differs from a scan."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..labels.overlaps import Overlaps, renumber, values_by_class, values_in

MAX_CLASSES = 255
MOST_BLUR = 0.45  # a scale slope leaves each value nearer to its whole number than to the next
MASK_SAMPLES = 32  # voxels along each axis, which are enough to tell nearly every scan from a mask
MASK_VALUES = 128  # an atlas has up to about this many, and even an 8-bit scan has more
MASK_FLATNESS = 0.6  # the least share of a mask's foreground voxels that equal their neighbour


def whole_numbers(array: np.ndarray, file: Path) -> np.ndarray:
    """A label in the smallest unsigned type that holds it."""
    if array.dtype.kind == "f":
        rounded = array.round()
        exact = np.allclose(array, rounded, rtol=0, atol=0.01)
        if not (exact or _is_blurred(array)) or not np.abs(rounded).max() < 2**31:
            raise InputError(
                f"{file}: a label must hold whole numbers, but this has fractions. "
                "Threshold it, or resample it again with nearest-neighbour interpolation."
            )
        array = rounded
    if array.min() < 0:
        raise InputError(f"{file}: has negative values. Use 0 for background and positive values for classes.")
    return array.astype(np.min_scalar_type(int(array.max())), copy=False)


def _is_blurred(array: np.ndarray) -> bool:
    """A scale slope gives each whole number one value near it. Interpolation and probabilities give many."""
    values = np.unique(array)
    return len(np.unique(values.round())) == len(values) and np.abs(values - values.round()).max() < MOST_BLUR


def label_values(label: np.ndarray, name: object) -> list[int]:
    """The label's values other than 0, in rising order."""
    values = values_in(label)
    if len(values) > MAX_CLASSES:
        raise InputError(f"{name}: has {len(values)} values, past the limit of {MAX_CLASSES}. Is it an image?")
    return values


def class_boxes(label: np.ndarray, overlaps: Overlaps, name: object) -> dict[int, tuple[slice, ...]]:
    """The box around each class, from one pass over the label."""
    values = label_values(label, name)
    indices = renumber(label, {value: index for index, value in enumerate(values, 1)})
    boxes = dict(zip(values, ndimage.find_objects(indices), strict=True))
    return {
        number: tuple(
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*(boxes[value] for value in own), strict=True)
        )
        for number, own in values_by_class(values, overlaps).items()
    }


def looks_like_mask(channel: np.ndarray) -> bool:
    """Whether a 3D array holds flat regions of whole numbers on a background of 0, as no scan does."""
    sample = np.unique(channel[tuple(slice(None, None, n // MASK_SAMPLES + 1) for n in channel.shape)])
    if len(sample) > MASK_VALUES or sample[0] != 0 or (sample != sample.round()).any():
        return False
    inside = channel != 0
    values = np.unique(channel[inside])
    if not 0 < len(values) <= MASK_VALUES or (values != values.round()).any():
        return False
    if len(values) == 1:
        return True

    def flatness(axis: int) -> float:
        voxels, foreground = np.moveaxis(channel, axis, 0), np.moveaxis(inside, axis, 0)
        neighbours = foreground[1:] & foreground[:-1]
        return float((voxels[1:] == voxels[:-1])[neighbours].mean()) if neighbours.any() else 1.0

    return bool(min(map(flatness, range(3))) >= MASK_FLATNESS)
