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
        Setting(
            "splits_dir",
            path,
            None,
            "Names the folder that holds the [case lists](data.md#case-lists).",
            housekeeping=True,
        ),
        Setting("labeled", COUNT, None, "Keeps this many training labels, and hides the rest."),
        Setting(
            "series",
            list_of(text),
            [],
            "Picks the [series to use](dicom.md#picking-series), by modality or description. Several series become a "
            "scan's channels.",
            jobs=TRAIN + PREDICT + EVALUATE,
        ),
        Setting(
            "structures",
            list_of(text),
            [],
            "Picks the [structures to use](dicom.md#picking-structures) from RTSTRUCT, SEG or mask files.",
            jobs=TRAIN + EVALUATE,
        ),
        Setting(
            "derivatives",
            text,
            None,
            "Picks the labels of a [BIDS data set](data.md#bids), by their pipeline or a part of their names.",
            jobs=TRAIN + EVALUATE,
        ),
        Setting(
            "format",
            choice("nifti", "slicer", "seg", "rtstruct", "stl"),
            None,
            "Writes [predictions](predicting.md#formats) as `nifti`, `slicer`, `seg`, `rtstruct` or `stl`. By "
            "default, each has its scan's format.",
            jobs=PREDICT,
        ),
        Setting(
            "use_channels",
            list_of(INDEX),
            None,
            "Keeps only these channels, counted from 0.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        Setting(
            "merge_classes",
            flag,
            False,
            "Makes one class of all label values but 0.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        Setting(
            "regions",
            _named_lists,
            None,
            "Lists the label values of [classes that overlap](classes.md#nested-and-overlapping-regions). An example "
            "is `{tumour: [1, 2], core: [2]}`. The plan takes them from `dataset.json`, or from structures that "
            "overlap.",
            jobs=TRAIN + PREDICT + EVALUATE,
            planned=True,
        ),
        Setting(
            "ignore",
            COUNT,
            None,
            "Names the label value that marks voxels as [not drawn](labelling.md#scribbles-and-boxes).",
            jobs=TRAIN + EVALUATE,
        ),
        Setting(
            "drawn_on",
            choice("auto", "slices", "volume"),
            "auto",
            "Says whether labels are drawn on [separate `slices`](labelling.md#slices) or on the whole `volume`. By "
            "default, their shapes tell.",
            jobs=TRAIN + EVALUATE,
        ),
        Setting(
            "missing_classes",
            choice("ask", "absent", "undrawn"),
            "ask",
            "Says whether a class that a label lacks is `absent` or only [`undrawn`](labelling.md#unfinished-classes).",
            jobs=TRAIN + EVALUATE,
        ),
        Setting(
            "label_grid",
            choice("world", "voxels"),
            "world",
            "Lays a label on its scan by its place in the `world`, or by its `voxels`. Use `voxels` where the two "
            "have the same size but [their headers disagree](formats.md#geometry).",
            jobs=TRAIN + EVALUATE,
            housekeeping=True,
        ),
        Setting(
            "nifti_form",
            choice("auto", "qform", "sform"),
            "auto",
            "Says whether to trust a NIfTI header's [`qform` or `sform`](formats.md#geometry) where they disagree.",
            jobs=TRAIN + PREDICT + EVALUATE,
            housekeeping=True,
        ),
        Setting(
            "accept",
            list_of(text),
            [],
            "Accepts cases that [`check` refuses as unusual](checking.md#what-stops-a-training), once you have found "
            "them right.",
            housekeeping=True,
        ),
    ],
)
