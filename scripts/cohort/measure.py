"""The measurements of an image or a label that the plan is made from. All are in canonical axes."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..io.volume import Volume
from ..labels.pieces import pieces
from .cases import label_values, to_indices

THUMBNAIL = 12  # voxels a side
SAMPLES = 200_000  # voxels that stand for a scan's intensities


@dataclass(frozen=True)
class ImageFacts:
    shape: np.ndarray
    spacing: np.ndarray | None
    coarseness: np.ndarray  # per axis: the distance between slices, as the content shows it, in finest steps
    low: np.ndarray  # per channel: the 0.5th percentile
    high: np.ndarray  # per channel: the 99.5th
    contrast: np.ndarray  # per channel: a power that the intensities are raised to adds its logarithm to this
    not_finite: int
    thumbnail: np.ndarray  # the first channel, with zero mean and unit length

    @property
    def channels(self) -> int:
        return len(self.low)


@dataclass(frozen=True)
class Structure:
    voxels: int
    whole: bool  # whether it is one piece
    faces: np.ndarray  # per axis: voxel faces on its surface
    profiles: np.ndarray  # per axis: its voxels in THUMBNAIL equal bins of the scan


@dataclass(frozen=True)
class LabelFacts:
    structures: dict[int, Structure]
    names: dict[int, str]
    whole: bool  # whether all classes together are one piece
    extent: np.ndarray  # of the box around all foreground, in voxels
    low: np.ndarray  # per channel: the 0.5th percentile of the image within the foreground
    high: np.ndarray


def finite_sample(channel: np.ndarray) -> np.ndarray:
    """An even spread of the channel's finite voxels: all of them if they are few."""
    step = max(1, int((channel.size / SAMPLES) ** (1 / channel.ndim)))
    sample = channel[(slice(None, None, step),) * channel.ndim].astype(np.float32).ravel()
    sample = sample[np.isfinite(sample)]
    return sample if sample.size else np.zeros(1, np.float32)


def _limits(samples: list[np.ndarray]) -> np.ndarray:
    return np.transpose([np.percentile(sample, (0.5, 99.5)) for sample in samples])


def _contrast(sample: np.ndarray, low: float, high: float) -> float:
    """Any flat background is left out."""
    between = sample[(sample > low) & (sample < high)]
    middle = (np.median(between) - low) / (high - low) if between.size else 0.5
    return float(np.log(-np.log(np.clip(middle, 0.01, 0.99))))


def thumbnail(channel: np.ndarray, side: int, tame: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
    """The means of `side` cubed blocks, with zero mean and unit length. `side` divides 36."""
    picks = [((np.arange(36) + 0.5) * n / 36).astype(int) for n in channel.shape]
    means = tame(channel[np.ix_(*picks)]).reshape((side, 36 // side) * 3).mean((1, 3, 5), np.float64)
    means -= means.mean()
    return np.asarray(means / (np.linalg.norm(means) or 1), np.float32)


def measure_image(image: Volume) -> ImageFacts:
    samples = list(map(finite_sample, image.data))
    low, high = _limits(samples)
    contrast = np.array(list(map(_contrast, samples, low, high)))
    not_finite = int(np.count_nonzero(~np.isfinite(image.data))) if image.data.dtype.kind == "f" else 0

    def tame(voxels: np.ndarray) -> np.ndarray:
        return np.nan_to_num(voxels.astype(np.float32), nan=low[0]).clip(low[0], high[0])

    coarseness = np.ones(3)
    if image.spacing is None:
        coarseness = _coarseness(
            tame(image.data[0][tuple(slice(max(0, n // 2 - 48), n // 2 + 48) for n in image.shape)])
        )
    small = thumbnail(image.data[0], THUMBNAIL, tame)
    return ImageFacts(np.array(image.shape), image.spacing, coarseness, low, high, contrast, not_finite, small)


def _coarseness(block: np.ndarray) -> np.ndarray:
    """How many steps along the smoothest axis change the image as much as one step along each axis."""

    def change(axis: int, lag: int) -> float:
        moved = np.moveaxis(block, axis, 0)
        return float(np.abs(moved[lag:] - moved[:-lag]).mean())

    steps = [change(axis, 1) for axis in range(3)]
    finest = int(np.argmin(steps))
    lags = [lag for lag in (1, 2, 3, 4, 6, 8) if lag < block.shape[finest]]
    return np.interp(steps, np.maximum.accumulate([change(finest, lag) for lag in lags]), lags)


def _is_whole(mask: np.ndarray) -> bool:
    """A few stray voxels do not count as a piece."""
    sizes = pieces(mask)[1]
    return bool(sizes.max() >= 0.998 * sizes.sum())


def count_faces(mask: np.ndarray) -> np.ndarray:
    """Per axis: the voxel faces on the mask's surface."""
    return np.array([np.count_nonzero(np.diff(mask, axis=axis, prepend=False, append=False)) for axis in range(3)])


def measure_label(label: np.ndarray, image: Volume, segments: dict[int, str], name: object) -> LabelFacts:
    values = label_values(label, name)
    indices = to_indices(label, values)
    boxes, structures = ndimage.find_objects(indices), {}
    for index, (value, box) in enumerate(zip(values, boxes, strict=True), 1):
        mask = indices[box] == index
        profiles = [
            np.histogram((np.arange(span.start, span.stop) + 0.5) / n, THUMBNAIL, (0, 1), weights=counts)[0]
            for span, n, counts in zip(box, label.shape, map(mask.sum, ((1, 2), (0, 2), (0, 1))), strict=True)
        ]
        structures[value] = Structure(int(mask.sum()), _is_whole(mask), count_faces(mask), np.array(profiles))
    (box,) = ndimage.find_objects(np.minimum(indices, 1)) or [(slice(0, 0),) * 3]
    extent = np.array([span.stop - span.start for span in box])
    names = {value: text for value, text in segments.items() if not re.fullmatch(r"Segment_\d+", text)}
    low, high = _limits(list(map(finite_sample, image.data[:, indices > 0])))
    return LabelFacts(structures, names, len(values) > 1 and _is_whole(indices[box] > 0), extent, low, high)
