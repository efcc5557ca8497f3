"""From a scan to the network's input, and the way back to the scan's grid."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from ..cohort.cases import Case
from ..cohort.coverage import coverage_of
from ..cohort.measure import finite_sample
from ..cohort.survey import array_digest, view
from ..errors import InputError
from ..io.oblique import NO_AXIS, straightened
from ..io.volume import Volume, check_size
from ..labels.layout import contiguous
from ..labels.partial import resize_partial
from ..labels.pieces import box_around
from ..labels.scheme import LabelScheme
from .normalise import Normaliser
from .resize import resize_channel, resize_label

NORMALISED_LIMIT = 100  # no normalised scan has values beyond this, and nearly every raw one has
BLANK_MARGIN = 4  # voxels of a blank border that stay, at the model's spacing, so that the body's outline is seen


@dataclass(frozen=True)
class Prepared:
    """A scan as the network takes it, with all that is needed for the way back."""

    image: Tensor  # (channel, *space): canonical axes, the plan's spacing, normalised
    label: Tensor | None  # class indices on the same grid
    scan: Volume  # the file's grid and header, with no voxels kept
    grid: Volume  # the same, as the model orients it
    box: tuple[slice, ...]  # the part of the canonical view that `image` covers


@dataclass(frozen=True)
class Preprocessor:
    """The same steps for training and prediction. Each field but `labels` is a setting; see docs/settings.md."""

    labels: LabelScheme
    channels: int
    geometry: str
    assumed_spacing: Sequence[float]
    spacing: Sequence[float] | str
    intensity: Sequence[str]
    windows: Sequence[Sequence[float] | None]
    slice_axis: int = 2
    slice_size: Sequence[int] | None = None
    use_channels: Sequence[int] | None = None
    crop_to_nonzero: bool = False
    crop_to_label: Sequence[int] | None = None
    trust_hdf5: bool = False
    clip_intensity: bool = True
    crop_blank: bool = False
    oblique_axis: int | str = NO_AXIS

    def __call__(self, case: Case, with_label: bool = False, scan: Volume | None = None) -> Prepared:
        """The label is read only `with_label`, or for a protocol that crops by it. `scan` is the image, if read."""
        scan = scan or case.read_image()
        grid = straightened(view(scan, self.use_channels, self.geometry, case.image[0]), self.oblique_axis)
        if len(grid.data) != self.channels:
            raise InputError(f"{case.image[0]}: has {len(grid.data)} channels, but the model takes {self.channels}.")
        image = grid.canonical()
        spacing = np.array(self.assumed_spacing) if image.spacing is None else image.spacing
        scale = np.ones(3) if isinstance(self.spacing, str) else spacing / self.spacing
        # The papers' HDF5 files are already cropped and normalised.
        ready = (
            self.trust_hdf5 and scan.affine is None and np.abs(finite_sample(image.data[0])).max() < NORMALISED_LIMIT
        )
        margin = None if ready or not case.label else self.crop_to_label
        label = None
        undrawn = None
        if with_label or margin:
            stored = replace(case, segments=None).read_label(scan)
            matched = case.matched_by_name(stored)
            label = grid.to_canonical(self.labels.as_predicted(matched.data[0], matched.overlaps))
            if (undrawn := coverage_of(case, stored).undrawn) is not None:
                undrawn = grid.to_canonical(undrawn)
        box = tuple(slice(0, n) for n in image.shape)
        if margin and label is not None:
            box = box_around(self.labels.foreground(label), np.ceil(margin / scale).astype(int)) or box
        elif self.crop_to_nonzero and not ready:
            box = box_around((image.data != 0).any(0), np.zeros(3, int)) or box
        elif self.crop_blank:
            box = box_around(_not_blank(image.data), np.ceil(BLANK_MARGIN / scale).astype(int)) or box
        shape = [max(1, round((span.stop - span.start) * factor)) for span, factor in zip(box, scale, strict=True)]
        if self.slice_size:
            shape = np.insert(self.slice_size, self.slice_axis, shape[self.slice_axis]).tolist()
        check_size((self.channels, *shape), f"{case.image[0]} at the model's spacing (is its own spacing right?)")
        kinds = ["none"] if ready else self.intensity
        channels = [
            resize_channel(channel[box], shape, Normaliser.of(channel, box, kind, window, self.clip_intensity))
            for channel, kind, window in zip(image.data, itertools.cycle(kinds), itertools.cycle(self.windows))
        ]
        indices = None
        if with_label and label is not None:
            indices = self._resize_label(label[box], None if undrawn is None else undrawn[box], shape)
        empty = np.broadcast_to(np.uint8(0), (1, *grid.shape))
        return Prepared(torch.stack(channels), indices, replace(scan, data=empty), replace(grid, data=empty), box)

    def digest(self, case: Case, scan: Volume) -> str:
        """Of the voxels in use, as a survey with these settings records it."""
        return array_digest(view(scan, self.use_channels, self.geometry, case.image[0]).canonical().data)

    def _resize_label(self, label: np.ndarray, undrawn: np.ndarray | None, shape: list[int]) -> Tensor:
        indices = self.labels.encode(contiguous(label), undrawn)
        if list(indices.shape) == shape:
            return torch.from_numpy(indices)
        return torch.from_numpy(resize_partial(indices, shape)) if undrawn is not None else resize_label(indices, shape)


def _not_blank(channels: np.ndarray) -> np.ndarray:
    """Where any channel lies above its lowest value."""
    return reduce(np.logical_or, (channel > np.fmin.reduce(channel, None) for channel in channels))
