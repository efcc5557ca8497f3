"""Several volumes as the channels of one, on the grid of the first."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from .resample import resample_channel
from .volume import Volume, check_size, grid_differences

LEAST_OVERLAP = 0.5  # of the smaller field of view. Scans of one session are aimed at the same part of the body.


def join_channels(volumes: Iterator[tuple[Path, Volume]], count: int, stacked: bool = False) -> Volume:
    """`count` volumes, each with its file. With `stacked`, they are the slices of one channel."""
    first_file, first = next(volumes)
    if count == 1:
        return first
    check_size((count, *first.data.shape), first_file)
    parts = [first.data[0]]
    for file, other in volumes:
        both = f"{file} and {first_file} are parts of one scan"
        if len(first.data) + len(other.data) > 2:
            raise InputError(f"{both}, so each must have one channel. Give the one with several alone.")
        if len({getattr(volume.header, "frame_of_reference", "") for volume in (first, other)} - {""}) > 1:
            raise InputError(
                f"{both}, but have different frames of reference. Register one to the other, or use one in --series."
            )
        part = other.on_grid_of(first)
        parts.append(_resampled(other, first, both) if part is None else part)
    return replace(first, data=np.stack(parts)[None, ..., 0] if stacked else np.stack(parts))


def _resampled(other: Volume, first: Volume, both: str) -> np.ndarray:
    differences = grid_differences(other, first)
    if first.affine is None or other.affine is None or other.unsure or 1 in (*first.shape, *other.shape):
        raise InputError(f"{both}, but differ in {differences}, and cannot be placed. Resample one to the other.")
    to_other = np.linalg.solve(other.affine, first.affine)
    channel, covered = resample_channel(other.data[0], to_other, first.shape)
    relative_size = other.data.size / (first.data.size * abs(np.linalg.det(to_other)))
    if covered < LEAST_OVERLAP * min(1, relative_size):
        raise InputError(
            f"{both}, but hardly overlap in world space: they differ in {differences}. Register one to the other."
        )
    return channel
