"""A label map as runs of equal voxels along its last axis.

There are far fewer runs than voxels, so one pass over the map serves any number of classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .layout import contiguous


@dataclass(frozen=True)
class Runs:
    """Some runs of a map, in the order of its voxels.

    Args:
        firsts: the index of each run's first voxel, as (axis, run).
        lengths: each run's voxels.
    """

    firsts: np.ndarray
    lengths: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Runs":
        return Runs(self.firsts[:, chosen], self.lengths[chosen])

    @property
    def box(self) -> np.ndarray:
        """The first index along each axis, and the index after the last: two rows of three."""
        stops = self.firsts.max(1) + 1
        stops[2] = (self.firsts[2] + self.lengths).max()
        return np.array([self.firsts.min(1), stops])

    def counts(self, axis: int, slices: int) -> np.ndarray:
        """The voxels in each of the map's `slices` across `axis`."""
        firsts = self.firsts[axis]
        if axis < 2:
            return np.bincount(firsts, self.lengths, slices).astype(int)
        begun = np.bincount(firsts, minlength=slices + 1)
        ended = np.bincount(firsts + self.lengths, minlength=slices + 1)
        return np.cumsum(begun - ended)[:-1]

    def spread(self, count: int) -> tuple[np.ndarray, ...]:
        """The indices of evenly spread voxels: all of them, or at least `count` and fewer than twice as many."""
        ends = np.cumsum(self.lengths)
        voxels = np.arange(0, ends[-1], max(1, ends[-1] // count))
        runs = np.searchsorted(ends, voxels, "right")
        i, j, k = self.firsts[:, runs]
        return i, j, k + voxels - (ends - self.lengths)[runs]


@dataclass(frozen=True)
class LabelRuns:
    """The runs of a map's foreground. Voxels that touch by a face, an edge or a corner are connected.

    Args:
        runs: all of them.
        values: each run's label value.
        faces: its voxel faces on its class's surface, as (axis, run).
        open_faces: those of them that meet no other class, as (axis, run).
        pieces: the number of its connected piece within its class.
        joint_pieces: the number of its piece, if all classes count as one.
    """

    runs: Runs
    values: np.ndarray
    faces: np.ndarray
    open_faces: np.ndarray
    pieces: np.ndarray
    joint_pieces: np.ndarray

    @classmethod
    def of(cls, label: np.ndarray) -> Self:
        padded = np.pad(contiguous(label), 1)  # so that no run goes on into the next row, or touches it
        voxels = padded.ravel()
        changes = np.flatnonzero(voxels[1:] != voxels[:-1]) + 1
        is_foreground = voxels[changes[:-1]] != 0
        starts = changes[:-1][is_foreground]
        stops = changes[1:][is_foreground]
        values = voxels[starts]
        lengths = stops - starts

        row = padded.shape[2]
        plane = padded.shape[1] * row
        faces = np.stack([2 * lengths, 2 * lengths, np.full_like(lengths, 2)])
        end_to_end = np.flatnonzero(stops[:-1] == starts[1:])
        pairs = [np.stack([end_to_end, end_to_end + 1])]
        open_faces = faces.copy()
        open_faces[2] -= np.bincount(pairs[0].ravel(), minlength=len(starts))
        for axis, offset in ((0, plane), (1, row), (None, plane - row), (None, plane + row)):
            first, second = _touching(starts, stops, offset)
            pairs.append(np.stack([first, second]))
            if axis is not None:
                shared = np.minimum(stops[first] + offset, stops[second])
                shared -= np.maximum(starts[first] + offset, starts[second])
                hidden = shared * (values[first] == values[second])
                faces[axis] -= 2 * np.bincount(first, hidden, len(starts)).astype(int)
                open_faces[axis] -= np.bincount(pairs[-1].ravel(), np.tile(shared, 2), len(starts)).astype(int)

        touching = np.concatenate(pairs, 1)
        is_alike = values[touching[0]] == values[touching[1]]
        pieces = _connected(touching[:, is_alike], len(starts))
        joint_pieces = _connected(pieces[touching[:, ~is_alike]], len(starts))[pieces]
        firsts = np.array(np.unravel_index(starts, padded.shape)) - 1
        return cls(Runs(firsts, lengths), values, faces, open_faces, pieces, joint_pieces)

    def by_class(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each label value, in rising order, with the places of its runs."""
        order = np.argsort(self.values, kind="stable")
        values, starts = np.unique(self.values[order], return_index=True)
        return zip(values.tolist(), np.split(order, starts)[1:], strict=True)


def _touching(starts: np.ndarray, stops: np.ndarray, offset: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of runs that touch, of which the second lies in the row that begins `offset` voxels later."""
    lowest = np.searchsorted(stops, starts + offset)
    counts = np.searchsorted(starts, stops + offset, "right") - lowest
    first = np.repeat(np.arange(len(starts)), counts)
    return first, np.arange(len(first)) + (lowest - np.cumsum(counts) + counts)[first]


def _connected(pairs: np.ndarray, count: int) -> np.ndarray:
    """The number of the connected group that each of `count` things is in."""
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
