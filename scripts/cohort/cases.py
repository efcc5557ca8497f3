"""Cases: which files make one scan and its label, and how they are read together."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..io import formats
from ..io.channels import join_channels
from ..io.names import printable
from ..io.volume import Volume, grid_differences
from ..labels.overlaps import class_mask, renumber
from ..labels.regions import Region, overlaps_of
from ..labels.scheme import BACKGROUND, means_undrawn
from .masks import Choice, join_parts, parts_of
from .naming import common_name, words
from .studies import Offer
from .values import label_values, looks_like_mask, whole_numbers


@dataclass(frozen=True)
class Case:
    """One scan, with its label if it has one.

    Args:
        image: one file or DICOM series, one per channel, or one per slice if `stacked`.
        label: one file, one per slice if `stacked`, or those that hold its structures.
        path: the scan's file, or the name that its several files have in common.
        output: where its prediction goes, within an output folder.
        subject: the person, if the datalist, the name or DICOM tells.
        segments: the cohort's value for each name that a segment may have. With None, values stay as stored.
        label_grid: the setting of that name.
        nifti_form: the setting of that name.
        corrected: whether the label began as a model's draft.
        guessed: whether only its place in a folder says that the image is a scan. A mask is then refused.
        masks: the label's files that each hold one structure, with its name.
        structures: the classes to make from the label's structures, if it is masks, an RTSTRUCT or a SEG.
        format: that of its prediction, if not the scan's own.
        ignore: the setting of that name.
        drawn_on: the setting of that name, or "slices" if the other labels show that this one is drawn so.
        missing_classes: the setting of that name, or "absent" if the case is in `accept`.
        drawn: the names or values of the classes that were looked for, if a datalist or the label's structures tell.
        regions: the classes that the values of a plain label map make up, if they overlap.
    """

    image: tuple[Path, ...]
    label: tuple[Path, ...] = ()
    stacked: bool = False
    path: Path = Path()
    name: str = ""
    output: Path = Path()
    subject: str = ""
    segments: tuple[tuple[str, int], ...] | None = None
    label_grid: str = "world"
    nifti_form: str = "auto"
    corrected: bool = False
    guessed: bool = False
    masks: tuple[tuple[Path, str], ...] = ()
    structures: tuple[Choice, ...] = ()
    format: str | None = None
    ignore: int | None = None
    drawn_on: str = "auto"
    missing_classes: str = "ask"
    drawn: tuple[str, ...] | None = None
    regions: tuple[Region, ...] = ()

    @property
    def person(self) -> str:
        """The subject. A scan whose subject is not known counts as a person of its own."""
        return self.subject or self.name

    @property
    def is_drawn(self) -> bool:
        """Whether the label is an RTSTRUCT or a SEG, which has no grid of its own."""
        return bool(self.label) and formats.is_drawing(self.label[0])

    @property
    def has_structures(self) -> bool:
        """Whether the label comes one structure at a time."""
        return self.is_drawn or any(file in self.label for file, _ in self.masks)

    def read_image(self) -> Volume:
        volume = self._read(self.image, "image")
        if min(volume.shape) == 1:
            raise InputError(f"{self.image[0]}: a 2D picture, not a volume. Give the whole 3D scan.")
        if self.guessed and all(map(looks_like_mask, volume.data)):
            raise InputError(f"{self.image[0]}: a mask, not a scan. Move it away, or give it alone if it is a scan.")
        return self._settled_by_label(volume) if volume.unsure else volume

    def read_label(self, grid: Volume | None = None) -> Volume:
        """The label in whole numbers, with named segments at the cohort's values: as stored, or placed on `grid`."""
        if self.has_structures:
            return self.matched_by_name(self._join_structures(grid))
        volume, file = self._read(self.label, "label"), self.label[0]
        if len(volume.data) > 1:
            raise InputError(f"{file}: has {len(volume.data)} channels. Save one map, with a value per class.")
        volume = self.matched_by_name(replace(volume, data=whole_numbers(volume.data, file)))
        return volume if grid is None else self.place(volume, grid)

    def _join_structures(self, grid: Volume | None) -> Volume:
        def read_mask(file: Path) -> Volume:
            return replace(self, label=(file,), masks=(), segments=None).read_label(grid)

        parts = list(parts_of(self.label, dict(self.masks)))
        if grid is None:
            grid = (formats.series_grid(self.image) or self.read_image()) if self.is_drawn else read_mask(self.label[0])
        return join_parts(parts, self.structures, grid, read_mask)

    def place(self, label: Volume, grid: Volume) -> Volume:
        """This case's `label` on `grid`, which is that of its image."""
        placed = label.on_grid_of(grid)
        same_size = label.shape == grid.shape
        if placed is None and same_size and self.label_grid == "voxels":
            placed = label.data[0]
        if placed is None:
            shortcut = " If it was drawn on this scan's voxels, give --label_grid voxels." if same_size else ""
            raise InputError(
                f"{self.label[0]} does not coincide with {self.image[0]} in world space: they differ in "
                f"{grid_differences(label, grid)}. Export the label on its image's grid.{shortcut}"
            )
        return Volume(placed[None], grid.affine, segments=label.segments, mark=label.mark, overlaps=label.overlaps)

    def _settled_by_label(self, scan: Volume) -> Volume:
        """The scan by the one form of its header that its label fits."""
        readings = [replace(scan, affine=scan.forms[form], forms={}, unsure=False) for form in ("qform", "sform")]
        label = self._read(self.label[:1], "label") if self.label and not self.is_drawn else None
        if label is not None and not label.unsure:
            placements = [(reading, label.on_grid_of(reading)) for reading in readings]
            fitting = [(reading, placed) for reading, placed in placements if placed is not None]
            if len(fitting) > 1:  # the forms mirror each other, and a label is saved in the order it was drawn in
                fitting = [(reading, placed) for reading, placed in fitting if np.array_equal(placed, label.data[0])]
            if len(fitting) == 1:
                return fitting[0][0]
        raise InputError(
            f"{self.image[0]}: its header's qform and sform differ in {grid_differences(*readings)}, and no label "
            "tells which is right. Give --nifti_form qform or --nifti_form sform."
        )

    def undrawn_classes(self, present: Collection[int], classes: Mapping[int, str]) -> tuple[int, ...]:
        """The values of those `classes` that nobody has looked for, given the values `present` in the label."""
        missing = sorted(value for value in classes if value not in present)
        if self.drawn is None:
            return tuple(missing) if self.missing_classes == "undrawn" else ()
        stated = set(map(words, self.drawn))
        return tuple(value for value in missing if stated.isdisjoint({str(value), words(classes[value])}))

    def check_drawn(self, classes: Mapping[int, str]) -> None:
        """Refuse a name in `drawn` that is no class's."""
        for name in self.drawn or ():
            if not name.isdecimal() and words(name) not in map(words, classes.values()):
                raise InputError(f"{self.label[0]}: its `drawn` lists {name!r}, which names no class. Give its value.")

    def ignored_values(self, stored: Volume) -> list[int]:
        """The values that mark voxels as not drawn, in this case's label as it is stored."""
        values = [value for value, name in stored.segments.items() if means_undrawn(name)]
        if not self.ignore or self.has_structures or self.ignore in stored.overlaps:
            return values
        return [*values, self.ignore]

    def matched_by_name(self, label: Volume) -> Volume:
        """This case's `label` with each named segment at the cohort's value, and with no other names.

        Voxels that are marked to ignore become 0. `coverage_of` tells them from the background.
        """
        if self.segments is None:
            return label
        if ignored := self.ignored_values(label):
            data = renumber(label.data, dict.fromkeys(ignored, BACKGROUND))
            label = replace(label, data=data, segments={v: n for v, n in label.segments.items() if v not in ignored})
        if self.has_structures:
            return label
        label = self._renumbered(label) if label.segments else label
        named_regions = {region.name for region in self.regions}.intersection(label.segments.values())
        return self._in_regions(label) if self.regions and not (named_regions or label.overlaps) else label

    def _in_regions(self, label: Volume) -> Volume:
        """A value in no region stays a class of its own, unless that would take a region's number."""
        overlaps = overlaps_of(self.regions)
        others = set(label_values(label.data, self.label[0])) - overlaps.keys()
        if mistakable := others.intersection(region.number for region in self.regions):
            raise InputError(
                f"{self.label[0]}: holds the value {min(mistakable)}, which is in none of the regions. "
                "Correct the label, or list every class in --regions."
            )
        return replace(label, segments={}, overlaps=overlaps)

    def _renumbered(self, label: Volume) -> Volume:
        known = {words(name): (name, value) for name, value in self.segments or ()}
        matches = {stored: known[words(name)] for stored, name in label.segments.items() if words(name) in known}
        names = {value: name for name, value in matches.values()}
        for value in names.keys() - matches.keys():
            if class_mask(label.data, value, label.overlaps).any():
                raise InputError(
                    f"{self.label[0]}: its value {value} has no structure's name, but that is the value of "
                    f"{names[value]!r}, which it also holds. Name that segment."
                )
        changes = {stored: value for stored, (_, value) in matches.items()}
        overlaps = {}
        for spare, (stored, members) in enumerate(label.overlaps.items(), max([*names, *label.segments]) + 1):
            overlaps[spare] = frozenset(changes.get(member, member) for member in members)
            changes[stored] = spare
        return replace(label, data=renumber(label.data, changes), segments=names, cropped=True, overlaps=overlaps)

    def _read(self, files: tuple[Path, ...], key: str) -> Volume:
        groups = formats.volumes_in(files)
        return join_channels(((group[0], self._read_one(group, key)) for group in groups), len(groups), self.stacked)

    def _read_one(self, files: tuple[Path, ...], key: str) -> Volume:
        volume = formats.read(files[0], key, files[1:])
        if self.nifti_form in volume.forms:
            return replace(volume, affine=volume.forms[self.nifti_form], unsure=False)
        return volume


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
            name=printable((stem if counts[stem] == 1 else file).as_posix()),
            output=file if formats.extension(file) else file.with_name(f"{file.name}.nii.gz"),
        )
        for case, file, stem in zip(cases, files, stems, strict=True)
    ]


@dataclass
class Cohort:
    """The cases of a data set by their use. Only `labeled` and `unlabeled` reach training.

    Args:
        hidden: unlabelled cases again, with the labels that `labeled` withholds.
        class_names: by label value, from dataset.json and from the segments' names.
        declared: the label values that dataset.json or the datalist allows, if it lists any.
        regions: the classes that overlap, if the user, dataset.json or the datalist gives them.
        modalities: by channel, as dataset.json or the datalist gives them, such as {0: "CT"}.
        channel_suffixes: how a scan's channel files are told apart.
        reading: how the files were read, where that is not the default, for a datalist to repeat it.
        series: those of its DICOM studies or BIDS sessions, used or not.
        passed_over: the files and folders that belong to no case, each with the reason.
        unheeded: a problem for each list that would hold scans out, but is not read. It stops only a training.
    """

    labeled: list[Case] = field(default_factory=list)
    unlabeled: list[Case] = field(default_factory=list)
    validation: list[Case] = field(default_factory=list)
    test: list[Case] = field(default_factory=list)
    hidden: list[Case] = field(default_factory=list)
    class_names: dict[int, str] = field(default_factory=dict)
    declared: set[int] = field(default_factory=set)
    regions: tuple[Region, ...] = ()
    modalities: dict[int, str] = field(default_factory=dict)
    channel_suffixes: list[str] = field(default_factory=list)
    reading: dict[str, Any] = field(default_factory=dict)
    series: list[Offer] = field(default_factory=list)
    passed_over: dict[Path, str] = field(default_factory=dict)
    unheeded: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def groups(self) -> dict[str, list[Case]]:
        return {use: getattr(self, use) for use in ("labeled", "unlabeled", "validation", "test")}

    def datalist(self) -> dict[str, Any]:
        values = {words(name): str(value) for value, name in self.class_names.items()}  # the list stores no names

        def entry(case: Case) -> dict[str, Any]:
            files = {"image": case.image, "label": case.label}
            fields: dict[str, Any] = {
                key: paths[0] if len(paths) == 1 else paths for key, paths in files.items() if paths
            }
            if case.masks and case.label:
                fields["label"] = {name: file for file, name in case.masks}
            facts = {"subject": case.subject, "corrected": case.corrected}
            if case.drawn is not None:
                fields["drawn"] = [values.get(words(name), name) for name in case.drawn]
            if not case.stacked and case.path != common_name(case.image):  # as a series among others in its folder
                fields["named_as"] = case.path
            return fields | {key: fact for key, fact in facts.items() if fact}

        sections = {
            "training" if use == "labeled" else use: list(map(entry, cases)) for use, cases in self.groups().items()
        }
        return sections | ({"reading": self.reading} if self.reading else {})

    def hide(self, cases: Sequence[Case]) -> None:
        self.unlabeled += [replace(case, label=()) for case in cases]
        self.hidden += [case for case in cases if case.label]

    def pass_over(self, files: Sequence[Path], reason: str) -> None:
        self.passed_over |= dict.fromkeys(files, reason)


def changed(sections: dict[str, list[Case]], change: Callable[[list[Case]], list[Case]]) -> dict[str, list[Case]]:
    """The sections again, after `change` has seen all their cases together."""
    results = iter(change([case for cases in sections.values() for case in cases]))
    return {use: [next(results) for _ in cases] for use, cases in sections.items()}
