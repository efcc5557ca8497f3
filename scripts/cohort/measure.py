"""The measurements that the audit and the plan are made from. All are in canonical axes and the scan's voxels."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..io.oblique import slice_direction
from ..io.volume import Volume
from ..labels.overlaps import Combination
from ..labels.slices import Slices
from .values import looks_like_mask

THUMBNAIL = 12  # voxels a side
SAMPLES = 200_000  # voxels that stand for a scan's intensities
SPARSE_SLICES = 3  # fewer separate slices may be so many small lesions
ONE_PIECE = 0.998  # the share of a structure that its largest piece must hold, so that specks do not count


@dataclass(frozen=True)
class ImageFacts:
    shape: np.ndarray
    spacing: np.ndarray | None
    slice_direction: np.ndarray | None
    voxel_ml: float | None
    coarseness: np.ndarray  # per axis: the distance between slices, as the content shows it, in finest steps
    low: np.ndarray  # per channel: the 0.5th percentile
    high: np.ndarray  # per channel: the 99.5th
    percentiles: np.ndarray  # per channel: the 0th to the 100th
    contrast: np.ndarray  # per channel: a power that the intensities are raised to adds its logarithm to this
    constant: np.ndarray  # per channel: whether it holds one value only
    copies: list[str]  # see `copied_channels`
    is_mask: bool  # whether every channel looks like a label map
    modality: str  # as the file gives it, which only DICOM does
    not_finite: int
    thumbnail: np.ndarray  # the first channel, with zero mean and unit length

    @property
    def channels(self) -> int:
        return len(self.low)

    @property
    def steps(self) -> np.ndarray:
        """The spacing, or ones if the file stores none."""
        return np.ones(3) if self.spacing is None else self.spacing


@dataclass(frozen=True)
class Structure:
    """One class of one label.

    Args:
        pieces: the voxels in each connected piece, the largest first.
        centroid: per axis, the mean index of its voxels.
        box: the first index along each axis, and the index after the last: two rows of three.
        speck_distance: how far specks reach beyond the box around the larger pieces.
        slices: per axis, the indices of the slices that hold it.
        faces: per axis, the voxel faces on its surface.
        open_faces: per axis, those of them that meet no other class.
        profiles: per axis, its voxels in THUMBNAIL equal bins of the scan.
        median: per channel, the median of the image within it.
        high: per channel, the 99.5th percentile of the image within it.
        in_sheets: whether it is plainly drawn on separate slices.
    """

    pieces: np.ndarray
    centroid: np.ndarray
    box: np.ndarray
    speck_distance: int
    slices: tuple[np.ndarray, ...]
    faces: np.ndarray
    open_faces: np.ndarray
    profiles: np.ndarray
    median: np.ndarray
    high: np.ndarray
    in_sheets: bool = False

    @property
    def voxels(self) -> int:
        return int(self.pieces.sum())

    @property
    def whole(self) -> bool:
        """Whether it is one piece."""
        return _is_whole(self.pieces)

    @property
    def span(self) -> np.ndarray:
        """Per axis, the slices from its first to its last."""
        return np.asarray(self.box[1] - self.box[0])

    @property
    def is_sparse(self) -> bool:
        """Whether it is drawn on single slices, with empty ones between them."""
        return any(len(drawn) >= SPARSE_SLICES and np.mean(np.diff(drawn) > 1) > 0.5 for drawn in self.slices)

    def drawn_axis(self, spacing: np.ndarray) -> int:
        """The axis across the slices that it was drawn on: that with most gaps if it is sparse, else the coarsest."""
        if self.is_sparse:
            return int(np.argmin([len(drawn) for drawn in self.slices] / self.span))
        return max(range(3), key=lambda axis: (round(spacing[axis] / spacing.min(), 1), axis))


@dataclass(frozen=True)
class DrawnPart:
    """What is drawn of a label that is not whole.

    Args:
        structures: by label value, the drawn voxels alone.
        share: of the scan's voxels.
        slices: those that it is drawn on, if its file does not mark the rest.
    """

    structures: dict[int, Structure]
    share: float
    slices: Slices | None


@dataclass(frozen=True)
class LabelFacts:
    """One label. If it is partly drawn, its sizes, places and pieces are estimated from that part.

    Args:
        structures: by label value.
        names: the segments' names by label value, if the file has any.
        pieces: the voxels in each piece of all classes together, the largest first.
        extent: the size of the box around all foreground.
        low: per channel, the 0.5th percentile of the image within the foreground.
        high: per channel, the 99.5th.
        part: what is drawn, unless all is.
        slice_evidence: see `Coverage.evidence`.
        combinations: the voxels that lie in each combination of classes, and in no other class.
    """

    structures: dict[int, Structure]
    names: dict[int, str]
    pieces: np.ndarray
    extent: np.ndarray
    low: np.ndarray
    high: np.ndarray
    part: DrawnPart | None = None
    slice_evidence: float = 0.0
    combinations: dict[Combination, int] = field(default_factory=dict)

    @property
    def drawn(self) -> dict[int, Structure]:
        """The structures as they are drawn, with nothing estimated."""
        return self.part.structures if self.part else self.structures

    @property
    def whole(self) -> bool:
        """Whether it has several classes, which together are one piece."""
        return len(self.structures) > 1 and _is_whole(self.pieces)


def _is_whole(sizes: np.ndarray) -> bool:
    return bool(sizes[0] >= ONE_PIECE * sizes.sum())


def finite_sample(channel: np.ndarray) -> np.ndarray:
    """An even spread of the channel's finite voxels: all of them if they are few."""
    step = max(1, int((channel.size / SAMPLES) ** (1 / channel.ndim)))
    sample = channel[(slice(None, None, step),) * channel.ndim].astype(np.float32).ravel()
    sample = sample[np.isfinite(sample)]
    return sample if sample.size else np.zeros(1, np.float32)


def limits(samples: list[np.ndarray]) -> np.ndarray:
    """The 0.5th and the 99.5th percentile of each sample."""
    return np.transpose([np.percentile(sample, (0.5, 99.5)) for sample in samples])


def _contrast(sample: np.ndarray, low: float, high: float) -> float:
    """Any flat background is left out."""
    between = sample[(sample > low) & (sample < high)]
    middle = (np.median(between) - low) / (high - low) if between.size else 0.5
    return float(np.log(-np.log(np.clip(middle, 0.01, 0.99))))


def thumbnail(channel: np.ndarray, side: int, prepare: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
    """The means of `side` cubed blocks, with zero mean and unit length. `side` divides 36."""
    picks = [((np.arange(36) + 0.5) * n / 36).astype(int) for n in channel.shape]
    means = prepare(channel[np.ix_(*picks)]).reshape((side, 36 // side) * 3).mean((1, 3, 5), np.float64)
    means -= means.mean()
    return np.asarray(means / (np.linalg.norm(means) or 1), np.float32)


def measure_image(image: Volume, modality: str = "") -> ImageFacts:
    samples = list(map(finite_sample, image.data))
    low, high = limits(samples)

    def clipped(voxels: np.ndarray) -> np.ndarray:
        return np.nan_to_num(voxels.astype(np.float32), nan=low[0]).clip(low[0], high[0])

    coarseness = np.ones(3)
    if image.spacing is None:
        middle = tuple(slice(max(0, n // 2 - 48), n // 2 + 48) for n in image.shape)
        coarseness = _coarseness(clipped(image.data[0][middle]))
    return ImageFacts(
        shape=np.array(image.shape),
        spacing=image.spacing,
        slice_direction=slice_direction(image),
        voxel_ml=None if image.affine is None else abs(np.linalg.det(image.affine[:3, :3])) / 1000,
        coarseness=coarseness,
        low=low,
        high=high,
        percentiles=np.array([_percentiles(sample) for sample in samples]),
        contrast=np.array(list(map(_contrast, samples, low, high))),
        constant=np.array(
            [flat and _is_constant(channel) for flat, channel in zip(low == high, image.data, strict=True)]
        ),
        copies=copied_channels(image.data),
        is_mask=all(map(looks_like_mask, image.data)),
        modality=modality,
        not_finite=int(np.count_nonzero(~np.isfinite(image.data))) if image.data.dtype.kind == "f" else 0,
        thumbnail=thumbnail(image.data[0], THUMBNAIL, clipped),
    )


def copied_channels(channels: np.ndarray) -> list[str]:
    """In words, each channel that repeats an earlier one, as when one sequence stands in for a missing one."""
    first_by_sample: dict[bytes, int] = {}  # so that only the channels that look alike are compared in full
    copies = []
    for index, channel in enumerate(channels):
        first = first_by_sample.setdefault(finite_sample(channel).tobytes(), index)
        if first != index and np.array_equal(channels[first], channel, equal_nan=True) and not _is_constant(channel):
            copies.append(f"channel {index} repeats channel {first}")
    return copies


def _percentiles(sample: np.ndarray) -> np.ndarray:
    return np.sort(sample)[np.linspace(0, len(sample) - 1, 101).round().astype(int)]


def _is_constant(channel: np.ndarray) -> bool:
    finite = channel[np.isfinite(channel)]
    return not finite.size or finite.min() == finite.max()


def _coarseness(block: np.ndarray) -> np.ndarray:
    """How many steps along the smoothest axis change the image as much as one step along each axis."""

    def change(axis: int, lag: int) -> float:
        moved = np.moveaxis(block, axis, 0)
        differences = moved[lag:] - moved[:-lag]
        return float(np.abs(differences).mean())

    steps = [change(axis, 1) for axis in range(3)]
    finest = int(np.argmin(steps))
    lags = [lag for lag in (1, 2, 3, 4, 6, 8) if lag < block.shape[finest]]
    return np.interp(steps, np.maximum.accumulate([change(finest, lag) for lag in lags]), lags)


def count_faces(mask: np.ndarray) -> np.ndarray:
    """Per axis: the voxel faces on the mask's surface."""
    return np.array([np.count_nonzero(np.diff(mask, axis=axis, prepend=False, append=False)) for axis in range(3)])
