"""A volume and its place in the world."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from nibabel import orientations
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from ..errors import InputError

MAX_VOXELS = 2**30  # 1024^3, all channels together
GRID_TOLERANCE = 0.1  # voxels, at the corners of the volume
THICK = 3  # slices this many times further apart than the finest axis count as thick
LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # between LPS and RAS coordinates, either way
_RAS = np.array([[0, 1], [1, 1], [2, 1]])
_NUDGE = from_matvec(euler2mat(1e-3, 2e-3, 4e-3))


def check_size(shape: Sequence[int], name: object) -> None:
    if math.prod(int(n) for n in shape) > MAX_VOXELS:
        raise InputError(
            f"{name}: {describe(shape)} voxels is past the limit of {MAX_VOXELS:,}. "
            "If the header is right, crop or downsample the scan."
        )


def patch_axes(dims: int, slice_axis: int) -> list[int]:
    """The scan's axes that a patch of `dims` sizes lies along."""
    return [axis for axis in range(3) if dims == 3 or axis != slice_axis]


def describe(sizes: Sequence[float] | np.ndarray) -> str:
    return "x".join(f"{size:.4g}" if size % 1 else str(int(size)) for size in sizes)


@dataclass(frozen=True)
class Volume:
    data: np.ndarray  # (channel, i, j, k), in the file's axis order
    affine: np.ndarray | None  # from (i, j, k) to RAS millimetres; None if the format stores no geometry
    header: Any = None  # whatever the format's writer needs to write on the same grid
    segments: dict[int, str] = field(default_factory=dict)  # names by label value, from 3D Slicer

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[1:]

    @property
    def spacing(self) -> np.ndarray | None:
        return None if self.affine is None else np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def placement(self) -> np.ndarray:
        """The affine for programs that need one: the identity, if the format stores none."""
        return np.eye(4) if self.affine is None else self.affine

    def millilitres(self, voxels: int) -> float | None:
        return None if self.affine is None else float(f"{voxels * abs(np.linalg.det(self.affine[:3, :3])) / 1000:.6g}")

    def canonical(self) -> "Volume":
        """A view with its axes nearest to right, anterior and superior."""
        return self._turned(self._orientation())

    def from_canonical(self, array: np.ndarray) -> np.ndarray:
        """A 3D `array` on the canonical view's grid, in this volume's axis order."""
        return orientations.apply_orientation(array, orientations.ornt_transform(_RAS, self._orientation()))

    def on_grid_of(self, other: "Volume") -> np.ndarray | None:
        """The first channel on `other`'s grid, or None if the two do not coincide in the world.

        They may differ in axis order and direction. A 3D Slicer segmentation may also differ in extent.
        """
        if self.affine is None or other.affine is None:
            return self.data[0] if self.shape == other.shape else None
        turned = self._turned(orientations.io_orientation(np.linalg.solve(other.affine, self.affine)))
        assert turned.affine is not None
        to_other = np.linalg.solve(other.affine, turned.affine)
        corners = np.array([[*corner, 1] for corner in itertools.product(*((0, n) for n in turned.shape))])
        start = to_other[:3, 3].round().astype(int)
        if np.abs((corners @ to_other.T - corners)[:, :3] - start).max() > GRID_TOLERANCE:
            return None
        if not start.any() and turned.shape == other.shape:
            return turned.data[0]
        placed = window(turned.data[0], -start, other.shape)
        return placed if self.segments and np.count_nonzero(placed) == np.count_nonzero(self.data) else None

    def describe_grid(self) -> str:
        if self.affine is None or self.spacing is None:
            return f"{describe(self.shape)} voxels"
        axes, origin = "".join(orientations.aff2axcodes(self.affine)), self.affine[:3, 3].round(2).tolist()
        return f"{describe(self.shape)} voxels of {describe(self.spacing)} mm, {axes} from {origin}"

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


def window(array: np.ndarray, start: Sequence[int] | np.ndarray, size: Sequence[int]) -> np.ndarray:
    """A copy of the box of `size` at `start` in the array's last three axes, with zeros outside the array."""
    out = np.zeros((*array.shape[:-3], *size), array.dtype)
    low = np.clip(start, 0, array.shape[-3:])
    high = np.clip(np.add(start, size), 0, array.shape[-3:])
    if (high > low).all():
        leading = [slice(None)] * (array.ndim - 3)
        out[*leading, *map(slice, low - start, high - start)] = array[*leading, *map(slice, low, high)]
    return out
