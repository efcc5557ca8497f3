"""Files grouped into series by their headers, whichever folders they lie in."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from .frames import Frame
from .headers import Header

SAME_PLACE = 0.01  # mm: less than any slice spacing, and more than positions are rounded by

Slice = tuple[Header, Frame]


@dataclass(frozen=True, eq=False)
class Series:
    """The parallel frames of one size that share a series' UID. It is the `header` of a `Volume` read from them."""

    files: tuple[Header, ...]

    @property
    def first(self) -> Header:
        """The header that speaks for the series' patient, study, modality and description."""
        return self.files[0]

    @property
    def patient(self) -> str:
        return self.first.patient

    @property
    def modality(self) -> str:
        return self.first.modality

    @property
    def frame_of_reference(self) -> str:
        return self.first.frame_of_reference

    @cached_property
    def folders(self) -> dict[Path, Path]:
        """Each folder that holds a part of it, with the first of its files there."""
        return {header.path.parent: header.path for header in self.files[::-1]}

    @cached_property
    def places(self) -> list[list[Slice]]:
        """For each place along the slices' normal, in rising order, the frames that lie there."""
        slices = [(header, frame) for header in self.files for frame in header.frames]
        heights = np.array([frame.position for _, frame in slices]) @ slices[0][1].affine()[:3, 2]
        order = np.argsort(heights, kind="stable")
        starts = np.flatnonzero(np.diff(heights[order]) > SAME_PLACE) + 1
        return [[slices[index] for index in group] for group in np.split(order, starts)]

    @property
    def positions(self) -> np.ndarray:
        return np.array([slices[0][1].position for slices in self.places])

    @property
    def is_volume(self) -> bool:
        return len(self.places) > 1

    def __str__(self) -> str:
        words = [self.modality, self.first.number and f"series {self.first.number}"]
        return " ".join(filter(None, [*words, self.first.description and repr(self.first.description)]))


def group_series(images: Iterable[Header]) -> list[Series]:
    """The series in files of one folder."""
    stacks: dict[tuple, list[list[Header]]] = defaultdict(list)
    for header in images:
        alike = stacks[_identity(header)]
        stack = next((stack for stack in reversed(alike) if _parallel(stack[0], header)), None)
        if stack is None:
            alike.append([header])
        else:
            stack.append(header)
    return [Series(tuple(stack)) for alike in stacks.values() for stack in alike]


def join_folders(parts: Iterable[Series]) -> list[Series]:
    """Join the parts of a series that lie in different folders.

    Anonymisers sometimes give many scans one UID. So parts stay apart if they each have a slice of the same
    number, unless one is a partial copy of the other.
    """
    groups: dict[tuple, list[tuple[list[Series], dict]]] = defaultdict(list)
    for part in parts:
        slices = {_slice_key(header): header.instance for header in part.files}
        for members, known in groups[_identity(part.first)]:
            common = [key for key in slices if key in known]
            is_copy = len(slices) != len(known) and all(known[key] == slices[key] for key in common)
            if _parallel(members[0].first, part.first) and (is_copy or not common):
                members.append(part)
                known |= slices
                break
        else:
            groups[_identity(part.first)].append(([part], slices))
    return [merge(members) for alike in groups.values() for members, _ in alike]


def merge(parts: list[Series]) -> Series:
    return parts[0] if len(parts) == 1 else Series(tuple(header for part in parts for header in part.files))


def _identity(header: Header) -> tuple:
    return header.patient, header.study, header.series, header.size


def _parallel(one: Header, other: Header) -> bool:
    return one.frames[0].is_along(other.frames[0].axes)


def _slice_key(header: Header) -> object:
    return header.frames[0].instance_number or header.frames[0].position
