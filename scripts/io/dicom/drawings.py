"""What RTSTRUCT and SEG have in common: named structures, drawn plane by plane, that can be laid on any grid."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from ...errors import InputError
from ..resample import resample_mask
from ..volume import LPS, Volume, check_size
from .headers import Header
from .series import Series
from .volumes import lie_evenly, slice_heights

SAME_PLANE = 0.05  # mm: contours' coordinates are often rounded to two decimals
FLAT = 0.5  # voxels that a contour or frame may rise from one side to the other, and still lie in a slice


@dataclass(frozen=True)
class Piece:
    """A contour or a frame."""

    points: np.ndarray  # (n, 3) in LPS: the contour's vertices, or the frame's corners
    content: Any = None  # what else its format needs to paint it


@dataclass(frozen=True)
class Structure:
    name: str
    value: int  # the file's number for it
    pieces: list[Piece]


class Drawing(ABC):
    """The structures in one RTSTRUCT or SEG file.

    Args:
        header: the file's header.
        structures: its structures, in the file's order.
        plane: an affine to LPS whose first two columns are a pixel's sides, and whose third is the planes' unit normal.
    """

    empty_means_absent: bool  # whether a structure with no pieces was looked for, rather than never drawn

    def __init__(self, header: Header, structures: list[Structure], plane: np.ndarray) -> None:
        self.header = header
        self.structures = structures
        self.plane = plane

    @abstractmethod
    def paint(self, structure: Structure, pieces: list[Piece], to_voxels: np.ndarray, shape: tuple) -> np.ndarray:
        """One slice's mask. `to_voxels` maps LPS to a grid whose third axis crosses the slice."""

    @abstractmethod
    def thickness(self, on_own_series: bool) -> float | None:
        """The millimetres that each plane stands for. None if that is one slice of the grid."""

    @cached_property
    def points(self) -> np.ndarray:
        pieces = [piece.points for structure in self.structures for piece in structure.pieces]
        return np.concatenate(pieces) if pieces else np.empty((0, 3))

    @cached_property
    def steps(self) -> np.ndarray:
        """The millimetres from each drawn plane to the next."""
        centres = [piece.points.mean(0) for structure in self.structures for piece in structure.pieces]
        heights = np.reshape(centres, (-1, 3)) @ self.plane[:3, 2]
        steps = np.diff(np.sort(heights))
        return steps[steps > 2 * SAME_PLANE]

    def mask(self, structure: Structure, grid: Volume) -> np.ndarray:
        """The voxels of `grid` whose centres lie in the structure."""
        self._check_belongs(grid)
        if not structure.pieces:
            return np.zeros(grid.shape, bool)
        to_voxels = np.linalg.inv(grid.placement) @ LPS
        rise = np.max([np.ptp(apply_affine(to_voxels, piece.points), axis=0) for piece in structure.pieces], axis=0)
        axis = int(np.argmax(np.abs(self._normals(to_voxels))))
        if rise[axis] <= FLAT:
            return self._on_parallel_grid(structure, grid, to_voxels, axis)
        own = grid_around([self])
        from_lps = np.linalg.inv(own.placement) @ LPS
        mask = self._on_parallel_grid(structure, own, from_lps, 2)
        return resample_mask(mask, np.linalg.solve(own.placement, grid.placement), grid.shape)

    def reaches(self, structure: Structure, grid: Volume) -> bool:
        """Whether the box around a structure meets the grid. One that is too small to hold a voxel's centre does."""
        to_voxels = np.linalg.inv(grid.placement) @ LPS
        points = apply_affine(to_voxels, np.concatenate([piece.points for piece in structure.pieces]))
        return bool((points.max(0) > -0.5).all() and (points.min(0) < np.subtract(grid.shape, 0.5)).all())

    def _normals(self, to_voxels: np.ndarray) -> np.ndarray:
        """For each axis of the grid: the cosine between its slices' normal and that of the drawn planes."""
        return to_voxels[:3, :3] @ self.plane[:3, 2] / np.linalg.norm(to_voxels[:3, :3], axis=1)

    def _check_belongs(self, grid: Volume) -> None:
        if grid.affine is None:
            raise InputError(f"{self.header.path}: cannot be laid on a scan with no geometry. Give the DICOM series.")
        if isinstance(grid.header, Series) and not refers_to(self.header, grid.header):
            frames = {self.header.frame_of_reference, grid.header.frame_of_reference} - {""}
            if len(frames) > 1:
                raise InputError(
                    f"{self.header.path}: was drawn in another frame of reference than {grid.header.first.path}, "
                    "so the two would need registration. Give the series that it was drawn on."
                )

    def _on_parallel_grid(self, structure: Structure, grid: Volume, to_voxels: np.ndarray, axis: int) -> np.ndarray:
        """Each of the grid's slices takes the drawn plane nearest to the middle of the slab that it lies in."""
        mask = np.zeros(grid.shape, bool)
        slices = np.moveaxis(mask, axis, 0)
        to_voxels = to_voxels[[*(other for other in range(3) if other != axis), axis, 3]]
        heights = np.array([apply_affine(to_voxels, piece.points.mean(0))[2] for piece in structure.pieces])
        per_mm = float(np.linalg.norm(to_voxels[2, :3]))
        middles = self._slab_middles(grid, len(slices), heights[0], per_mm)
        owners = _nearest(middles, np.arange(len(slices)))
        slabs = defaultdict(list)
        for index, slab in enumerate(_nearest(middles, heights)):
            slabs[slab].append(index)
        for slab in slabs.keys() & set(owners):
            nearest = min(heights[slabs[slab]], key=lambda height: abs(height - middles[slab]))
            pieces = [structure.pieces[i] for i in slabs[slab] if abs(heights[i] - nearest) <= 2 * SAME_PLANE * per_mm]
            slices[owners == slab] = self.paint(structure, pieces, to_voxels, slices.shape[1:])
        return mask

    def _slab_middles(self, grid: Volume, depth: int, anchor: float, per_mm: float) -> np.ndarray:
        """In voxels, the middles of the slabs that were drawn on, and a spare at each end for what lies outside."""
        series = grid.header if isinstance(grid.header, Series) else None
        on_own_series = series is not None and refers_to(self.header, series)
        if series and on_own_series and not lie_evenly(heights := slice_heights(series, grid.placement)):
            return np.pad(heights, 1, "reflect", reflect_type="odd")
        step = (self.thickness(on_own_series) or 0) * per_mm
        if step < 1.1:  # the grid's slices are the drawn ones, or thicker
            return np.arange(-1.0, depth + 1)
        return np.arange(anchor % step - 2 * step, depth + 2 * step, step)


def _nearest(rising: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted((rising[:-1] + rising[1:]) / 2, values)


def refers_to(label: Header, series: Series) -> bool:
    """Whether the label names the series, or any of its images."""
    return series.first.series in label.refers_to or any(file.instance in label.refers_to for file in series.files)


def grid_around(drawings: Sequence[Drawing]) -> Volume:
    """An empty grid that holds all of the drawings, with the pixels and planes of the first that has any."""
    drawn = [drawing for drawing in drawings if len(drawing.points)]
    if not drawn:
        return Volume(np.zeros((1, 2, 2, 2), np.uint8), np.eye(4))
    steps = [drawing.thickness(on_own_series=False) or min(drawing.steps, default=0) for drawing in drawn]
    affine = drawn[0].plane @ np.diag([1, 1, min(filter(None, steps), default=1.0), 1])
    points = apply_affine(np.linalg.inv(affine), np.concatenate([drawing.points for drawing in drawn]))
    low = points.min(0).round()
    shape = (points.max(0).round() - low + 1).astype(int)
    check_size(shape, drawn[0].header.path)
    affine[:3, 3] = apply_affine(affine, low)
    return Volume(np.broadcast_to(np.uint8(0), (1, *shape)), LPS @ affine)
