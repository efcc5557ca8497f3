"""The settings that govern how a data set is found and read."""

from typing import Any

from .setting import EVALUATE, PREDICT, TRAIN, Section, Setting
from .values import COUNT, INDEX, choice, flag, list_of, path, text


def _named_lists(value: Any) -> dict[str, list[int]]:
    if not isinstance(value, dict) or [] in value.values():
        raise ValueError(f"must map names to label values, as in {{tumour: [1, 2], core: [2]}}, not {value!r}.")
    return {str(name): list_of(COUNT)(values) for name, values in value.items()}


READING = Section(
    "Reading the data",
    [
        Setting("splits_dir", path, None, "The folder with the [case lists](data.md#layouts).", housekeeping=True),
        Setting("labeled", COUNT, None, "How many training labels to keep. The rest are hidden."),
        Setting(
            "series",
            list_of(text),
            [],
            "The [series to use](dicom.md#picking-series) where a study has several, by modality or description. "
            "Several are a scan's channels.",
            jobs=TRAIN + PREDICT + EVALUATE,
        ),
        Setting(
            "structures",
            list_of(text),
            [],
            "The [structures to use](dicom.md#picking-structures) from RTSTRUCT, SEG or mask files, each with any "
            "other spellings.",
            jobs=TRAIN + EVALUATE,
        ),
        Setting(
            "derivatives",
            text,
            None,
            "The pipeline whose labels to use in a [BIDS data set](data.md#bids), or a part of their names.",
            jobs=TRAIN + EVALUATE,
        ),
        Setting(
            "format",
            choice("nifti", "slicer", "seg", "rtstruct", "stl"),
            None,
            "The [format of the predictions](data.md#predictions): `nifti`, `slicer`, `seg`, `rtstruct` or `stl`. "
            "By default it is each scan's own.",
            jobs=PREDICT,
        ),
        Setting("use_channels", list_of(INDEX), None, "The channels to keep.", jobs=TRAIN + PREDICT, inherited=True),
        Setting(
            "merge_classes", flag, False, "Every label value but 0 is one class.", jobs=TRAIN + PREDICT, inherited=True
        ),
        Setting(
            "regions",
            _named_lists,
            None,
            "Each class's label values, where [classes overlap](labelling.md#nested-and-overlapping-regions), as in "
            "`{tumour: [1, 2], core: [2]}`. The plan takes them from `dataset.json`, or from structures that overlap.",
            jobs=TRAIN + PREDICT + EVALUATE,
            planned=True,
        ),
        Setting(
            "ignore",
            COUNT,
            None,
            "The label value that marks voxels as [not drawn](labelling.md#scribbles-and-boxes).",
            jobs=TRAIN + EVALUATE,
        ),
        Setting(
            "drawn_on",
            choice("auto", "slices", "volume"),
            "auto",
            "Whether labels are drawn on [separate `slices`](labelling.md#slices) or on the whole `volume`. "
            "By default their shapes tell.",
            jobs=TRAIN + EVALUATE,
        ),
        Setting(
            "missing_classes",
            choice("ask", "absent", "undrawn"),
            "ask",
            "Whether a class that a label lacks is `absent` from its scan, or only "
            "[`undrawn`](labelling.md#unfinished-classes).",
            jobs=TRAIN + EVALUATE,
        ),
        Setting(
            "label_grid",
            choice("world", "voxels"),
            "world",
            "With `voxels`, a label of its scan's size is taken voxel for voxel if their headers disagree.",
            jobs=TRAIN + EVALUATE,
            housekeeping=True,
        ),
        Setting(
            "nifti_form",
            choice("auto", "qform", "sform"),
            "auto",
            "Which of a NIfTI header's two [placements](data.md#geometry) to trust where they disagree.",
            jobs=TRAIN + PREDICT + EVALUATE,
            housekeeping=True,
        ),
        Setting(
            "accept",
            list_of(text),
            [],
            "The cases that [`check` refuses as unusual](data.md#what-check-finds), but that you have found right.",
            housekeeping=True,
        ),
    ],
)
