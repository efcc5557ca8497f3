"""Recognising a label that is drawn on separate slices, in one plane or in several.

Such a label is made of sheets: areas one voxel thick, and far wider than any real structure that is so thin.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .layout import contiguous
from .pieces import box_around, pieces

CROSSING = 3  # slices through one voxel: one across each axis
SURE = 8.0  # evidence: a lesion that fits into one thick slice is seldom even half this many slices wide
LIKELY = 4.5  # as the median of a cohort, in which whole labels have none
MOST_SUPPORT = 3  # slices through one structure, beyond which more add no evidence
UNKNOWN_THICKNESS = 4.0  # in pixels: a file that stores no spacing may well have thick slices
THIN_SHARE = 0.4  # of a sheet's voxels: the rest may be where other slices cross it
SHEET_SHARE = 0.5  # of the foreground, the least that must lie in sheets
LONGEST_RUN = 3  # neighbouring slices: a longer run of them is a structure that is drawn whole
FEWEST_EVEN = 3  # slices, to show an even spacing
FEWEST_THROUGHOUT = 5  # evenly spaced slices, to show that someone has stepped through the whole scan
TAPER = 0.9  # of the largest section: after a last section that is larger, the structure may well go on
END_MARGIN = 1.25  # a structure may reach this much further than an ellipsoid through its sections


@dataclass(frozen=True)
class Slices:
    """The slices that a label is drawn on.

    Args:
        drawn: per axis, the indices of those that hold foreground.
        empty: per axis, those beyond the structure's ends that continue an even spacing. They are background.
        evidence: how many slice thicknesses the widest sheet is wide, times the slices that share its structure.
    """

    drawn: list[list[int]]
    empty: list[list[int]]
    evidence: float

    @property
    def shows_ends(self) -> bool:
        """Whether a model can learn from them where the structure stops, along every axis."""
        return sum(map(bool, self.drawn)) > 1 or any(self.empty)

    def undrawn(self, shape: Sequence[int]) -> np.ndarray:
        return ~on_slices(shape, [drawn + empty for drawn, empty in zip(self.drawn, self.empty, strict=True)])


def find_slices(foreground: np.ndarray, spacing: np.ndarray | None, stated: bool = False) -> Slices | None:
    """None if the label is empty or solid. If it is `stated` to be on slices, a solid one is a run of them."""
    box = box_around(foreground, np.zeros(3, int))
    if box is None:
        return None
    mask = contiguous(foreground[box])
    sheets = [_sheets(mask, axis) for axis in range(3)]
    in_sheets = np.count_nonzero(mask & on_slices(mask.shape, sheets))
    if not stated and in_sheets < SHEET_SHARE * np.count_nonzero(mask):
        return None
    found = _covering(mask, sheets)
    if not stated and any(map(_has_long_run, found)):
        return None
    drawn = [[index + span.start for index in indices] for indices, span in zip(found, box, strict=True)]
    is_parallel = sum(map(bool, drawn)) == 1
    empty = [_beyond_ends(foreground, axis, drawn[axis]) if is_parallel else [] for axis in range(3)]
    # The widest section of a whole lesion may overhang its neighbours, so only sheets that have none are evidence.
    apart = [[i for i in sheets[axis] if not {i - 1, i + 1} & set(found[axis])] for axis in range(3)]
    return Slices(drawn, empty, _evidence(mask, apart, spacing))


def crossing_slices(label: np.ndarray, count: int, rng: np.random.Generator) -> list[list[int]]:
    """The slices through one random voxel of a random class, or through the middle of an empty label."""
    point = np.array(label.shape) // 2
    if len(values := np.unique(label[label > 0])):
        point = rng.choice(np.argwhere(label == rng.choice(values)))
    return slices_through(point, count)


def slices_through(point: np.ndarray, count: int) -> list[list[int]]:
    """Per axis, the slice through a voxel. With a `count` under 3, only that many axes get one."""
    return [[int(point[axis])] if axis >= CROSSING - count else [] for axis in range(3)]


def describe_slices(slices: Sequence[Sequence[int]]) -> str:
    return ", ".join(f"{axis}={index}" for axis, indices in zip("IJK", slices, strict=True) for index in indices)


def is_usual(evidence: Sequence[float]) -> bool:
    """Whether a cohort is drawn on slices, by each label's evidence. Its doubtful labels then are too."""
    return len(evidence) > 1 and bool(np.percentile(evidence, 50, method="lower") >= LIKELY)


def on_slices(shape: Sequence[int], slices: Sequence[Sequence[int]]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for axis, indices in enumerate(slices):
        np.moveaxis(mask, axis, 0)[list(indices)] = True
    return mask


def _sheets(mask: np.ndarray, axis: int) -> list[int]:
    """The slices with an area of foreground, much of which has none on either side."""
    stack = np.moveaxis(mask, axis, 0)
    thin = stack.copy(order="K")
    thin[1:] &= ~stack[:-1]
    thin[:-1] &= ~stack[1:]
    has_area = (stack[:, 1:, 1:] & stack[:, 1:, :-1] & stack[:, :-1, 1:] & stack[:, :-1, :-1]).any((1, 2))
    is_thin = np.count_nonzero(thin, (1, 2)) > THIN_SHARE * np.count_nonzero(stack, (1, 2))
    return np.flatnonzero(has_area & is_thin).tolist()


def _covering(mask: np.ndarray, sheets: list[list[int]]) -> list[list[int]]:
    """The sheets, and further slices in their planes for the rest: tips, and slices that are neighbours."""
    axes = [axis for axis in range(3) if sheets[axis]] or [int(np.argmin(mask.shape))]
    found = [list(indices) for indices in sheets]
    rest = np.argwhere(mask & ~on_slices(mask.shape, sheets))
    while len(rest):
        counts = {axis: np.bincount(rest[:, axis]) for axis in axes}
        axis = max(axes, key=lambda axis: counts[axis].max())
        found[axis].append(int(counts[axis].argmax()))
        rest = rest[rest[:, axis] != found[axis][-1]]
    return [sorted(indices) for indices in found]


def _has_long_run(indices: list[int]) -> bool:
    return any(last - first == LONGEST_RUN for first, last in zip(indices, indices[LONGEST_RUN:], strict=False))


def _evidence(mask: np.ndarray, sheets: list[list[int]], spacing: np.ndarray | None) -> float:
    planes = [(axis, index) for axis in range(3) for index in sheets[axis]]
    evidence = 0.0
    for axis, index in planes:
        numbered, sizes = pieces(mask.take(index, axis))
        piece = numbered == sizes.argmax() + 1
        width = np.sqrt(sizes.max() * (1 if spacing is None else spacing.prod() / spacing[axis]))
        thickness = UNKNOWN_THICKNESS if spacing is None else spacing[axis]
        sharing = (plane for plane in planes if _shares_structure(mask, piece, axis, *plane))
        evidence = max(evidence, width / thickness * len(list(itertools.islice(sharing, MOST_SUPPORT))))
    return float(evidence)


def _shares_structure(mask: np.ndarray, piece: np.ndarray, own_axis: int, axis: int, index: int) -> bool:
    """Whether a sheet crosses `piece`, or is parallel to it and covers half of it."""
    if axis == own_axis:
        return bool(mask.take(index, axis)[piece].mean() >= 0.5)
    return bool(piece.take(index, axis - (axis > own_axis)).any())


def _beyond_ends(foreground: np.ndarray, axis: int, drawn: list[int]) -> list[int]:
    """Whoever draws every fifth slice also looks at the next ones, and leaves them empty if the structure has ended.

    A file cannot tell those from slices that nobody has seen. They count only where the sections taper to an end.
    """
    if len(drawn) < FEWEST_EVEN:
        return []
    gaps = np.diff(drawn)
    step = int(np.percentile(gaps, 50, method="higher"))
    rounding = step // 5 > 0  # slices at even fractions of a structure differ by one
    if step == 1 or np.mean(np.abs(gaps - step) <= rounding) <= 2 / 3:
        return []
    areas = np.array([np.count_nonzero(foreground.take(index, axis)) for index in drawn])
    peak = drawn[areas.argmax()]
    empty = []
    for end, stride, stop in ((0, -step, -1), (-1, step, foreground.shape[axis])):
        if (share := areas[end] / areas.max()) < TAPER:
            last = abs(drawn[end] - peak)
            reach = last + END_MARGIN * (last / np.sqrt(1 - share) - last)
            beyond = [index for index in range(drawn[end] + stride, stop, stride) if abs(index - peak) > reach]
            empty += beyond if len(drawn) >= FEWEST_THROUGHOUT else beyond[:1]
    return sorted(empty)
