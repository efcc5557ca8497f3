"""A volume and its place in the world."""

import hashlib
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from nibabel import orientations
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from ..errors import InputError
from ..labels.layout import contiguous
from ..labels.overlaps import Overlaps, in_standard_values
from .grids import corners, offset_between, same_grid, steps_of

MAX_VOXELS = 2**30  # 1024^3, all channels together
THICK = 3  # slices this many times further apart than the finest axis count as thick
LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # between LPS and RAS coordinates, either way
MARK = "dcpseg.prediction"  # the header field under which a model's output carries its fingerprint
_RAS = np.array([[0, 1], [1, 1], [2, 1]])
_NUDGE = from_matvec(euler2mat(1e-3, 2e-3, 4e-3))


def check_size(shape: Sequence[int] | np.ndarray, name: object) -> None:
    if math.prod(int(n) for n in shape) > MAX_VOXELS:
        raise InputError(
            f"{name}: {describe(shape)} voxels is past the limit of {MAX_VOXELS:,}. "
            "If the header is right, crop or downsample the scan."
        )


def mark_in(text: str) -> str:
    """The fingerprint that follows MARK in a header's text, or an empty string."""
    found = re.search(rf"{re.escape(MARK)}:(\w+)", text)
    return found[1] if found else ""


def patch_axes(dims: int, slice_axis: int) -> list[int]:
    """The scan's axes that a patch of `dims` sizes lies along."""
    return [axis for axis in range(3) if dims == 3 or axis != slice_axis]


def describe(sizes: Sequence[float] | np.ndarray) -> str:
    return "x".join(f"{size:.4g}" if size % 1 else str(int(size)) for size in sizes)


@dataclass(frozen=True)
class Volume:
    """A scan or a label map, as one file or series holds it.

    Args:
        data: (channel, i, j, k), in the file's axis order.
        affine: from (i, j, k) to RAS millimetres; None if the format stores no geometry.
        header: whatever the format's writer needs to write on the same grid.
        segments: a segmentation's names, by label value.
        cropped: whether the format may store only the box around the foreground, as 3D Slicer does.
        forms: other affines that the header can be read as, such as NIfTI's qform and sform where they disagree.
        unsure: whether the choice among `forms` changes the result, and the header gives no ground for it.
        mark: the fingerprint that the map had when a model wrote it.
        modality: such as CT or MR, if the format stores it.
        overlaps: the classes that each value of a label map stands for, where that is not the one of its number.
    """

    data: np.ndarray
    affine: np.ndarray | None
    header: Any = None
    segments: dict[int, str] = field(default_factory=dict)
    cropped: bool = False
    forms: dict[str, np.ndarray] = field(default_factory=dict)
    unsure: bool = False
    mark: str = ""
    modality: str = ""
    overlaps: Overlaps = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[1:]

    @property
    def spacing(self) -> np.ndarray | None:
        return None if self.affine is None else steps_of(self.affine)

    @property
    def steps(self) -> np.ndarray:
        """The spacing, or ones if the format stores none."""
        return np.ones(3) if self.affine is None else steps_of(self.affine)

    @property
    def placement(self) -> np.ndarray:
        """The affine for programs that need one: the identity, if the format stores none."""
        return np.eye(4) if self.affine is None else self.affine

    def millilitres(self, voxels: int) -> float | None:
        return None if self.affine is None else float(f"{voxels * abs(np.linalg.det(self.affine[:3, :3])) / 1000:.6g}")

    def canonical(self) -> "Volume":
        """A view with its axes nearest to right, anterior and superior."""
        return self._turned(self._orientation())

    def to_canonical(self, array: np.ndarray) -> np.ndarray:
        """A 3D `array` in this volume's axis order, on the canonical view's grid."""
        return orientations.apply_orientation(array, self._orientation())

    def from_canonical(self, array: np.ndarray) -> np.ndarray:
        """A 3D `array` on the canonical view's grid, in this volume's axis order."""
        return orientations.apply_orientation(array, orientations.ornt_transform(_RAS, self._orientation()))

    def on_grid_of(self, other: "Volume") -> np.ndarray | None:
        """The first channel on `other`'s grid, or None if the two do not coincide in the world.

        They may differ in axis order and direction, and a cropped segmentation also in extent.
        Where a header can be read in several ways, a reading under which the voxels match one to one wins.
        """
        if self.cropped and not self.data.any():
            return np.zeros(other.shape, self.data.dtype)
        if self.affine is None or other.affine is None:
            return self.data[0] if self.shape == other.shape else None
        readings = list(itertools.product([self.affine, *self.forms.values()], [other.affine, *other.forms.values()]))
        if self.shape == other.shape and any(same_grid(ours, theirs, self.shape) for ours, theirs in readings):
            return self.data[0]
        attempts = (replace(self, affine=ours)._placed(theirs, other.shape) for ours, theirs in readings)
        return next((placed for placed in attempts if placed is not None), None)

    def grown_to_hold(self, other: "Volume") -> "Volume":
        """This volume, padded with zeros until it covers `other` as well."""
        to_ours = np.linalg.solve(self.placement, other.placement)
        reach = (corners(np.subtract(other.shape, 1)) @ to_ours.T)[:, :3].round().astype(int)
        start = np.minimum(reach.min(0), 0)
        size = np.maximum(reach.max(0) + 1, self.shape) - start
        check_size(size, "the box around both segmentations")
        affine = self.placement @ from_matvec(np.eye(3), start)
        return replace(self, data=window(self.data, start, size), affine=affine, forms={})

    def fingerprint(self) -> str:
        """A short digest of a label map's voxels, whatever their type and axis order."""
        label = contiguous(in_standard_values(self.canonical().data[0], self.overlaps))
        inside = label != 0
        content = np.packbits(inside).tobytes() + label[inside].astype("<u4").tobytes()
        return hashlib.sha256(content).hexdigest()[:24]

    def describe_grid(self) -> str:
        if self.affine is None or self.spacing is None:
            return f"{describe(self.shape)} voxels"
        axes, origin = "".join(orientations.aff2axcodes(self.affine)), self.affine[:3, 3].round(2).tolist()
        return f"{describe(self.shape)} voxels of {describe(self.spacing)} mm, {axes} from {origin}"

    def _placed(self, affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
        turned = self._turned(orientations.io_orientation(np.linalg.solve(affine, self.placement)))
        start = offset_between(turned.placement, affine, turned.shape)
        if start is None:
            return None
        if not start.any() and turned.shape == shape:
            return turned.data[0]
        if not (self.cropped or self.segments):
            return None
        placed = window(turned.data[0], -start, shape)
        return placed if np.count_nonzero(placed) == np.count_nonzero(self.data) else None

    def _orientation(self) -> np.ndarray:
        if self.affine is None:
            return _RAS
        # Nudged off 45 degrees, where the nearest axes would otherwise depend on the storage order.
        return orientations.io_orientation(_NUDGE @ self.affine)

    def _turned(self, orientation: np.ndarray) -> "Volume":
        data = np.moveaxis(orientations.apply_orientation(np.moveaxis(self.data, 0, -1), orientation), -1, 0)
        if self.affine is None:
            return Volume(data, None)
        return Volume(data, self.affine @ orientations.inv_ornt_aff(orientation, self.shape))


def grid_differences(first: Volume, second: Volume) -> str:
    """In what two grids differ, for a message."""
    found = []
    if first.shape != second.shape:
        found.append(f"size ({describe(first.shape)} against {describe(second.shape)} voxels)")
    if first.affine is None or second.affine is None:
        return ", ".join(found)
    ours, theirs = steps_of(first.affine), steps_of(second.affine)
    if not np.allclose(ours, theirs, rtol=1e-4, atol=0):
        found.append(f"spacing ({describe(ours)} against {describe(theirs)} mm)")
    axes = ["".join(orientations.aff2axcodes(volume.affine)) for volume in (first, second)]
    cosines = (first.affine[:3, :3] / ours * second.affine[:3, :3] / theirs).sum(0)
    degrees = np.degrees(np.arccos(cosines.clip(-1, 1))).max()
    if axes[0] != axes[1]:
        found.append(f"axes ({axes[0]} against {axes[1]})")
    elif degrees >= 0.01:
        found.append(f"direction (by {degrees:.2g} degrees)")
    offset = first.affine[:3, 3] - second.affine[:3, 3]
    shift = np.linalg.norm(offset)
    if shift >= 0.01 * theirs.min():
        found.append(f"origin (by {shift:.3g} mm)")
    return ", ".join(found)


def window(array: np.ndarray, start: Sequence[int] | np.ndarray, size: Sequence[int] | np.ndarray) -> np.ndarray:
    """A copy of the box of `size` at `start` in the array's last three axes, with zeros outside the array."""
    out = np.zeros((*array.shape[:-3], *size), array.dtype)
    low = np.clip(start, 0, array.shape[-3:])
    high = np.clip(np.add(start, size), 0, array.shape[-3:])
    if (high > low).all():
        leading = [slice(None)] * (array.ndim - 3)
        out[*leading, *map(slice, low - start, high - start)] = array[*leading, *map(slice, low, high)]
    return out
