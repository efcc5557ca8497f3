"""The settings that decide how a data set is found and read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from ..io import formats
from .cases import Case
from .naming import fold


@dataclass(frozen=True)
class DataOptions:
    """Each field but `earlier_classes` is the setting of the same name.

    Args:
        dataset_dir: a datalist, or a folder of scans.
        splits_dir: a folder of case lists, if they are not in `dataset_dir`.
        series: for each channel, what picks its series from a DICOM study or a BIDS session.
        structures: the classes to make from named structures, each with its spellings.
        derivatives: which of a BIDS data set's labels to use.
        format: that of the predictions, if not their scans' own.
        labeled: how many training labels to keep. The rest are hidden.
        classes: label values by name, if the user gives them.
        regions: each class's label values by its name, if the user or a model gives them.
        merge_classes: whether all classes count as one.
        ignore: the label value that marks voxels as not drawn.
        drawn_on: "slices" or "volume", to overrule what the labels' shapes tell.
        missing_classes: "absent" or "undrawn", for a class that a label lacks.
        channel_suffixes: each channel's place by the ending of its files, if the user or a model gives them.
        use_channels: the channels to take from each scan, if not all.
        intensity: how each channel is normalised, if the user says so.
        geometry: "stored" takes voxels in the order of their files, whatever the header says.
        oblique_axis: the anatomical axis that oblique slices are taken to lie across, if the user or a model says.
        label_grid: "voxels" takes a label of its scan's size voxel for voxel, if their headers disagree.
        nifti_form: "qform" or "sform", for NIfTI headers in which the two disagree.
        accept: the names of cases that the user has looked at, and found right although they are unusual.
        init: a run whose drafts may be among the labels.
        earlier_classes: the classes of the model in `init`. Segments of those names take its values.
    """

    dataset_dir: Path
    splits_dir: Path | None = None
    labeled: int | None = None
    classes: Mapping[str, int] | None = None
    merge_classes: bool = False
    channel_suffixes: Mapping[str, int] | None = None
    use_channels: Sequence[int] | None = None
    intensity: Sequence[str] | None = None
    geometry: str | None = None
    oblique_axis: int | str | None = None
    label_grid: str = "world"
    nifti_form: str = "auto"
    accept: Sequence[str] = ()
    init: Path | None = None
    series: Sequence[str] = ()
    structures: Sequence[str] = ()
    derivatives: str | None = None
    format: str | None = None
    ignore: int | None = None
    drawn_on: str = "auto"
    missing_classes: str = "ask"
    earlier_classes: Mapping[str, int] | None = None
    regions: Mapping[str, Sequence[int]] | None = None

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Take these settings from a config. One that it lacks keeps its default."""
        given = {field.name: config[field.name] for field in fields(cls) if config.get(field.name) is not None}
        return cls(**given)

    @property
    def suffixes(self) -> list[str]:
        """The endings of the channels' files, in the channels' order."""
        places = self.channel_suffixes or {}
        return [fold(suffix) for suffix in sorted(places, key=places.__getitem__)]

    def accepts_case(self, case: Case) -> bool:
        return self.accepts(case.path, *case.image[:1], *case.label[:1])

    def accepts(self, *paths: Path) -> bool:
        """Whether `accept` names any of these: by its name, with or without folders before it and its extension."""
        endings = tuple("/" + fold(name).replace("\\", "/").lstrip("/") for name in self.accept)
        names = (name for path in paths for name in (path, formats.without_extension(path)))
        return bool(endings) and any(fold(f"/{name.as_posix()}").endswith(endings) for name in names)
