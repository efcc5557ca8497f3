"""Labels that come one structure at a time, as RTSTRUCT, SEG or a mask file each, joined into one label map."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..io import formats
from ..io.volume import Volume
from ..labels.overlaps import join_masks
from ..labels.scheme import BACKGROUND, IGNORE, means_undrawn
from .naming import words
from .values import MAX_CLASSES

if TYPE_CHECKING:
    from ..io.dicom.drawings import Drawing, Structure

ReadMask = Callable[[Path], Volume]  # a mask file, on the label map's grid


@dataclass(frozen=True)
class Choice:
    """A class, and the structures that make it up.

    Args:
        name: the class's name.
        spellings: the structures' names, in which * stands for any text.
        value: the class's label value, or 0 until it has one.
    """

    name: str
    spellings: tuple[str, ...]
    value: int = 0

    @classmethod
    def parse(cls, entry: str) -> "Choice":
        """From an entry of the `structures` setting, such as `parotid=Parotid_L|Lt Parotid`."""
        spellings = tuple(filter(None, map(str.strip, entry.replace("=", "|", 1).split("|"))))
        name = spellings[0].replace("*", " ").strip(" _-.") if spellings else ""
        if not name:
            raise InputError(f"structures has {entry!r}, which gives its class no name. Write NAME={entry}.")
        return cls(name, spellings)

    def takes(self, structure: str) -> bool:
        patterns = (".*".join(re.escape(words(part)) for part in text.split("*")) for text in self.spellings)
        return any(re.fullmatch(pattern, words(structure)) for pattern in patterns)


@dataclass(frozen=True)
class Part:
    """One structure of a label.

    Args:
        file: where it is stored.
        name: as that file has it.
        value: its number there, or else its place among the label's structures.
        drawn: false if the file lists it, but nobody is known to have looked for it.
        predicted: whether dcpseg wrote it.
        mask: lays it on a grid. A mask file has none.
    """

    file: Path
    name: str
    value: int
    drawn: bool = True
    predicted: bool = False
    mask: Callable[[Volume], np.ndarray] | None = None


def parts_of(files: Sequence[Path], masks: Mapping[Path, str]) -> Iterator[Part]:
    """The structures in a label's files. `masks` has the name of each that is a mask file."""
    for place, file in enumerate(files, 1):
        if file in masks:
            yield Part(file, masks[file], place)
            continue
        if not formats.is_drawing(file):
            raise InputError(f"{file}: is no RTSTRUCT or SEG, as the other labels of its scan are. Correct the path.")
        drawing = formats.read_drawing(file)
        numbers = sorted(structure.value for structure in drawing.structures)
        for structure in drawing.structures:
            # A planning system's numbers are only serial numbers.
            is_meant = structure.value and (drawing.empty_means_absent or drawing.header.predicted)
            value = structure.value if is_meant else numbers.index(structure.value) + 1
            drawn = bool(structure.pieces) or drawing.empty_means_absent or drawing.header.predicted
            yield Part(file, structure.name, value, drawn, drawing.header.predicted, partial(_lay, drawing, structure))


def _lay(drawing: "Drawing", structure: "Structure", grid: Volume) -> np.ndarray:
    with formats.reading(drawing.header.path):
        mask = drawing.mask(structure, grid)
    if structure.pieces and not mask.any() and not drawing.reaches(structure, grid):
        raise InputError(
            f"{drawing.header.path}: {structure.name!r} lies outside its scan. "
            "Give the series that it was drawn on, or leave it out of --structures."
        )
    return mask


def join_parts(parts: Sequence[Part], choices: Sequence[Choice], grid: Volume, read_mask: ReadMask) -> Volume:
    """One label map on `grid`. The spellings of one class are united, and classes may overlap.

    A structure named `ignore` takes a spare value, wherever no class is drawn.
    """
    marks = [part for part in parts if part.drawn and means_undrawn(part.name)]
    parts = [part for part in parts if not means_undrawn(part.name)]
    highest = max((choice.value for choice in choices), default=0) + bool(marks)
    names = {choice.value: choice.name for choice in choices}
    sources: dict[str, Part] = {}

    def voxels(part: Part) -> np.ndarray:
        return part.mask(grid) if part.mask else _as_mask(read_mask(part.file), part.file)

    def checked(part: Part) -> np.ndarray:
        mask = voxels(part)
        earlier = sources.setdefault(words(part.name), part)
        if earlier.file != part.file and not np.array_equal(voxels(earlier), mask):
            raise InputError(
                f"{earlier.file} and {part.file} each draw {part.name!r} on one scan, and differently. "
                "Move one away, or name the other as the label in a case list."
            )
        return mask

    chosen = [(choice.value, part) for choice in choices for part in parts if part.drawn and choice.takes(part.name)]
    label, overlaps = join_masks(((value, checked(part)) for value, part in chosen), grid.shape, highest)
    if overlaps and len(choices) + len(overlaps) > MAX_CLASSES:
        raise InputError(
            f"{parts[0].file}: its structures overlap in {len(overlaps)} ways, and with them are past the limit of "
            f"{MAX_CLASSES} classes. Pick fewer in --structures."
        )
    for part in marks:
        label[voxels(part) & (label == BACKGROUND)] = highest
        names[highest] = IGNORE
    volume = Volume(label[None], grid.affine, segments=names, overlaps=overlaps)
    # The mark says that this is a model's output, whichever of its structures were chosen.
    return replace(volume, mark=volume.fingerprint()) if any(part.predicted for part in parts) else volume


def _as_mask(volume: Volume, file: Path) -> np.ndarray:
    mask = volume.data[0] > 0
    if mask.any() and np.ptp(volume.data[0][mask]):
        raise InputError(f"{file}: has several values, so it is no mask of one structure. Give it alone as the label.")
    return mask
