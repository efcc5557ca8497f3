"""A series as a `Volume`. Its echoes or time points are channels, as in a 4D NIfTI file."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..volume import LPS, Volume, check_size
from .pixels import load, rescaled_frames
from .series import Series, Slice
from .suv import suv_factors

OFF_GRID = 0.2  # voxels that a slice may lie from its place on an even grid, as positions are rounded
GAP = 1.5  # a step this many times longer than both of its neighbours is a missing slice
SAME_ECHO = 0.05  # scanners vary the echo time of one image a little between slices


def read_series(series: Series, name: object) -> Volume:
    """The voxels in float32, as (channel, column, row, slice), with slices rising along their normal."""
    affine, depth = series_grid(series, name)
    check_size((*series.first.size, max(depth, sum(map(len, series.places)))), name)
    places = _channels_by_place(series, name)
    check_size((len(places[0]), *series.first.size, depth), name)
    data = np.empty((len(places[0]), len(places), *series.first.size[::-1]), np.float32)
    targets: dict[Path, dict[int, np.ndarray]] = defaultdict(dict)
    for place, slices in enumerate(places):
        for channel, (header, frame) in enumerate(slices):
            targets[header.path][frame.index] = data[channel, place]
    factors = suv_factors([load(path, pixels=False) for path in targets]) if series.modality == "PT" else None
    for (path, planes), factor in zip(targets.items(), factors or [1.0] * len(targets), strict=True):
        for plane, values in zip(planes.values(), rescaled_frames(path, list(planes)), strict=True):
            plane[:] = values * factor
    heights = slice_heights(series, LPS @ affine)
    if not lie_evenly(heights):
        data = _interpolate(data, heights, depth)
    return Volume(data.transpose(0, 3, 2, 1), LPS @ affine, series, modality=series.modality)


def empty_volume(series: Series, name: object) -> Volume:
    """The grid that `read_series` gives, from the headers alone."""
    affine, depth = series_grid(series, name)
    check_size((*series.first.size, depth), name)
    return Volume(np.broadcast_to(np.uint8(0), (1, *series.first.size, depth)), LPS @ affine, series)


def series_grid(series: Series, name: object) -> tuple[np.ndarray, int]:
    """The affine from voxels to LPS, and the number of planes.

    The third axis runs from the first slice to the last, so a tilted gantry gives a sheared grid.
    A whole series whose spacing changes along the way gets an even grid as fine as its finest step.
    """
    positions = series.positions
    affine = series.places[0][0][1].affine()
    if len(positions) == 1:
        return affine, 1
    span = positions[-1] - positions[0]
    normal = affine[:3, 2].copy()
    steps = np.diff(positions @ normal)
    heights = np.append(0, steps.cumsum()) / steps.mean()
    depth = len(positions)
    if not lie_evenly(heights):
        _check_whole(series, steps, name)
        depth = int(np.ceil(steps.sum() / steps.min() - OFF_GRID)) + 1
    affine[:3, 2] = span / (depth - 1)
    in_voxels = np.linalg.solve(affine[:3, :3], (positions - positions[0]).T)
    spacings = np.array([frame.spacing for header in series.files for frame in header.frames])
    if np.abs(in_voxels[:2]).max() > 1 or np.ptp(spacings, axis=0).max() > 0.01 * spacings.min():
        raise InputError(f"{name}: its slices shift or change their pixel size along the way. Export one stack.")
    sideways = np.linalg.solve(affine[:3, :3], normal * steps.sum())[:2]
    if np.abs(sideways).max() < OFF_GRID / 2:  # no tilt, only rounding
        affine[:3, 2] = normal * np.linalg.norm(affine[:3, 2])
    return affine, depth


def slice_heights(series: Series, affine: np.ndarray) -> np.ndarray:
    """Where each of the series' slices lies along the third axis of the grid with this RAS affine."""
    to_voxels = np.linalg.inv(affine) @ LPS
    return series.positions @ to_voxels[2, :3] + to_voxels[2, 3]


def lie_evenly(heights: np.ndarray) -> bool:
    return bool(np.abs(heights - np.arange(len(heights))).max() <= OFF_GRID)


def _check_whole(series: Series, steps: np.ndarray, name: object) -> None:
    """Uneven steps are the scanner's own if the slices are numbered without a break, and no step stands alone."""
    numbers = [min(frame.instance_number + frame.index for _, frame in slices) for slices in series.places]
    around = np.pad(steps, 1)
    before, after = around[:-2], around[2:]
    alone = steps > GAP * np.maximum(before, after)
    if alone.any() or set(np.diff(numbers)) not in ({1}, {-1}):
        raise InputError(
            f"{name}: its slices are unevenly spaced, {steps.min():.3g} to {steps.max():.3g} mm apart. "
            "Some are missing: export it again."
        )


def _interpolate(data: np.ndarray, heights: np.ndarray, depth: int) -> np.ndarray:
    even = np.empty((len(data), depth, *data.shape[2:]), np.float32)
    for plane, source in enumerate(np.interp(np.arange(depth), heights, np.arange(len(heights)))):
        below = min(int(source), len(heights) - 2)
        share = np.float32(source - below)
        even[:, plane] = (1 - share) * data[:, below] + share * data[:, below + 1]
    return even


def slice_order(entry: Slice) -> tuple:
    """Sorts the frames of one place into channels."""
    frame = entry[1]
    return frame.echo, frame.image_type, frame.moment, frame.instance_number, frame.index


def _channels_by_place(series: Series, name: object) -> list[list[Slice]]:
    """For each place, one frame per channel."""
    fewest = min(map(len, series.places))
    places = [_without_copies(sorted(slices, key=slice_order), len(slices) > fewest) for slices in series.places]
    counts = sorted({len(slices) for slices in places})
    if len(counts) > 1:
        raise InputError(
            f"{name}: has {counts[0]} to {counts[-1]} different images at each slice's place. "
            "Some are missing, or two scans are mixed: export it again."
        )
    echoes = np.array([[frame.echo for _, frame in slices] for slices in places])
    if (np.ptp(echoes, axis=0) > SAME_ECHO * echoes.max(axis=0)).any():
        raise InputError(f"{name}: its slices are of different echoes, none of which is whole. Export it again.")
    return places


def _without_copies(slices: list[Slice], has_spare: bool) -> list[Slice]:
    """Two time points may be alike where they are blank. So a copy has its original's numbers, or is one too many."""

    def pixels(entry: Slice) -> np.ndarray:
        return next(rescaled_frames(entry[0].path, [entry[1].index]))

    def is_copy(one: Slice, other: Slice) -> bool:
        if one[0] is other[0]:
            return False
        if slice_order(one) == slice_order(other) and len(one[0].frames) > 1:
            return one[0].instance == other[0].instance
        may_be = slice_order(one) == slice_order(other) or (has_spare and one[1].echo == other[1].echo)
        return may_be and np.array_equal(pixels(one), pixels(other))

    kept = slices[:1]
    for entry in slices[1:]:
        if not is_copy(kept[-1], entry):
            kept.append(entry)
    return kept
