"""Cases: which files make one scan and its label, and how they are read together."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..io import formats
from ..io.volume import Volume, check_size

MAX_CLASSES = 255
_PERSON = re.compile(r"(?<![a-z])(?:sub-[a-z\d]+|(?:subject|patient)[-_ ]?\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    image: tuple[Path, ...]  # one file or DICOM folder, one per channel, or one per slice if `stacked`
    label: tuple[Path, ...] = ()
    stacked: bool = False
    path: Path = Path()  # the scan's file, or the name that its several files have in common
    name: str = ""
    output: Path = Path()  # where its prediction goes, within an output folder
    subject: str = ""  # as a datalist gives it

    @property
    def person(self) -> str:
        """The subject; or else a patient's number in the name, as in sub-01_T1w; or else the name."""
        number = _PERSON.search(self.name)
        return self.subject or (number[0].casefold() if number else self.name)

    def read_image(self) -> Volume:
        volume = self._read(self.image, "image")
        if min(volume.shape) == 1:
            raise InputError(f"{self.image[0]}: a 2D picture, not a volume. Give the whole 3D scan.")
        return volume

    def read_label(self, grid: Volume | None = None) -> Volume:
        """The label in whole numbers: as stored, or placed on `grid`."""
        volume, file = self._read(self.label, "label"), self.label[0]
        if len(volume.data) > 1:
            raise InputError(f"{file}: has {len(volume.data)} channels. Save one map, with a value per class.")
        volume = replace(volume, data=_whole_numbers(volume.data, file))
        if grid is None:
            return volume
        if (placed := volume.on_grid_of(grid)) is None:
            raise InputError(
                f"{file} does not coincide with {self.image[0]} in world space: {volume.describe_grid()}, "
                f"against {grid.describe_grid()}. Export the label on its image's grid."
            )
        return Volume(placed[None], grid.affine, segments=volume.segments)

    def _read(self, files: tuple[Path, ...], key: str) -> Volume:
        first = formats.read(files[0], key)
        if len(files) == 1:
            return first
        check_size((len(files), *first.data.shape), files[0])
        parts = [first.data[0]]
        for file in files[1:]:
            other = formats.read(file, key)
            if len(first.data) + len(other.data) > 2 or (part := other.on_grid_of(first)) is None:
                raise InputError(
                    f"{file} and {files[0]} are parts of one scan, so each must have one channel, on one grid. "
                    f"They are {other.describe_grid()} and {first.describe_grid()}. Resample one to the other."
                )
            parts.append(part)
        return replace(first, data=np.stack(parts)[None, ..., 0] if self.stacked else np.stack(parts))


def _whole_numbers(array: np.ndarray, file: Path) -> np.ndarray:
    if array.dtype.kind == "f":
        rounded = array.round()
        if not np.allclose(array, rounded, rtol=0, atol=0.01) or not np.abs(rounded).max() < 2**31:
            raise InputError(
                f"{file}: a label must hold whole numbers, but this has fractions. "
                "Threshold it, or resample it again with nearest-neighbour interpolation."
            )
        array = rounded
    if array.min() < 0:
        raise InputError(f"{file}: has negative values. Use 0 for background and positive values for classes.")
    return array.astype(np.min_scalar_type(int(array.max())), copy=False)


def label_values(label: np.ndarray, name: object) -> list[int]:
    """The label's values other than 0, in rising order."""
    values = np.unique(label[label > 0]).tolist()
    if len(values) > MAX_CLASSES:
        raise InputError(f"{name}: has {len(values)} values, past the limit of {MAX_CLASSES}. Is it an image?")
    return values


def to_indices(label: np.ndarray, values: Sequence[int]) -> np.ndarray:
    """The label with `values` numbered from 1 in their order. Any other value is background."""
    indices = np.zeros(label.shape, np.uint8)
    for index, value in enumerate(values, 1):
        indices[label == value] = index
    return indices


def named(cases: Sequence[Case]) -> list[Case]:
    """The cases, named by their paths below the deepest folder that holds them all."""
    if not cases:
        return []
    root = os.path.commonpath([case.path.parent for case in cases])
    files = [case.path.relative_to(root) for case in cases]
    stems = [formats.without_extension(file) for file in files]
    counts = Counter(stems)
    return [
        replace(
            case,
            name=(stem if counts[stem] == 1 else file).as_posix(),
            output=file if formats.extension(file) else file.with_name(f"{file.name}.nii.gz"),
        )
        for case, file, stem in zip(cases, files, stems, strict=True)
    ]


@dataclass
class Cohort:
    """The cases of a data set by their use. Only `labeled` and `unlabeled` reach training."""

    labeled: list[Case] = field(default_factory=list)
    unlabeled: list[Case] = field(default_factory=list)
    validation: list[Case] = field(default_factory=list)
    test: list[Case] = field(default_factory=list)
    hidden: list[Case] = field(default_factory=list)  # unlabelled cases again, with the labels withheld
    class_names: dict[int, str] = field(default_factory=dict)
    channel_suffixes: list[str] = field(default_factory=list)  # how a scan's channel files are told apart
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def groups(self) -> dict[str, list[Case]]:
        return {use: getattr(self, use) for use in ("labeled", "unlabeled", "validation", "test")}

    def datalist(self) -> dict[str, list[dict[str, Any]]]:
        def entry(case: Case) -> dict[str, Any]:
            files = {"image": case.image, "label": case.label}
            fields = {key: paths[0] if len(paths) == 1 else paths for key, paths in files.items() if paths}
            return fields | ({"subject": case.subject} if case.subject else {})

        return {
            "training" if use == "labeled" else use: list(map(entry, cases)) for use, cases in self.groups().items()
        }

    def hide(self, cases: Sequence[Case]) -> None:
        self.unlabeled += [replace(case, label=()) for case in cases]
        self.hidden += [case for case in cases if case.label]
