"""A prediction in the format that the user asks for."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io import formats
from ..io.volume import Volume
from ..labels.overlaps import class_mask
from .cases import Case
from .outputs import OutputFolder

_ENDINGS = {"nifti": ".nii.gz", "slicer": ".seg.nrrd", "seg": ".seg.dcm", "rtstruct": ".rtstruct.dcm", "stl": ""}
_DICOM = ("seg", "rtstruct")


def in_format(case: Case, format: str | None) -> Case:
    """The case with its prediction named for `format`. With none, it is in the format of the scan."""
    if format is None:
        return case
    stem = case.output if case.name == case.output.as_posix() else formats.without_extension(case.output)
    return replace(case, format=format, output=stem.with_name(stem.name + _ENDINGS[format]))


def map_name(case: Case) -> Path:
    """The name for a map of probabilities, which a segmentation's format cannot hold."""
    if case.format is None:
        return case.output
    return case.output.with_name(case.output.name.removesuffix(_ENDINGS[case.format]) + _ENDINGS["nifti"])


def check_writable(folder: OutputFolder, case: Case, classes: Mapping[str, int]) -> None:
    """What can be told before the scan is segmented."""
    if case.format in _DICOM and not (case.image[0].is_dir() or formats.is_dicom(case.image[0])):
        raise InputError(
            f"{case.image[0]}: is not DICOM, so a {case.format.upper()} would have no series to refer to. "
            "Give the DICOM series, or choose --format nifti or slicer."
        )
    for name in _surface_names(case, classes).values() if case.format == "stl" else [case.output]:
        folder.check_free(name)


def write_result(folder: OutputFolder, case: Case, label: np.ndarray, scan: Volume, classes: Mapping[str, int]) -> Path:
    """Returns the file, or the folder of a scan's surfaces."""
    if case.format is None:
        return folder.write_map(case.output, label, scan)
    if scan.affine is None:  # distances are then in voxels
        scan = replace(scan, affine=scan.placement)
    if case.format == "nifti":
        return folder.write_map(case.output, label, scan)
    scan = replace(scan, overlaps=folder.labels.overlaps)
    if case.format == "stl":
        return _write_surfaces(folder, case, label, scan, classes)
    from ..labels.colours import class_colours  # matplotlib is slow to load

    colours = class_colours(classes.values())
    segments = {value: (name, colours[value]) for name, value in classes.items()}
    if case.format == "slicer":
        return folder.write_draft(case.output, label, scan, segments)
    from ..io.dicom.results import write_rtstruct, write_seg  # and so is highdicom

    write = write_seg if case.format == "seg" else write_rtstruct
    try:
        return folder.write_prediction(case.output, label, scan, lambda path: write(path, label, scan, segments))
    except (AttributeError, TypeError, ValueError) as error:  # highdicom holds the source to the standard
        raise InputError(
            f"{case.image[0]}: its header cannot be carried into a {case.format.upper()} ({error}). "
            "Export the series again, or choose another format."
        ) from error


def _surface_names(case: Case, classes: Mapping[str, int]) -> dict[int, Path]:
    """The value comes first, as two names may differ only in what a file's name cannot hold."""
    plain = {value: re.sub(r"[^\w-]+", "_", name)[:80] for name, value in classes.items()}
    return {value: case.output / f"{value}-{name}.stl" for value, name in plain.items()}


def _write_surfaces(
    folder: OutputFolder, case: Case, label: np.ndarray, scan: Volume, classes: Mapping[str, int]
) -> Path:
    from ..io.formats.stl import write_surface  # scikit-image is slow to load

    (folder.path / case.output).mkdir(parents=True, exist_ok=True)
    for value, name in _surface_names(case, classes).items():
        if (mask := class_mask(label, value, scan.overlaps)).any():
            folder.write(name, partial(write_surface, mask=mask, affine=scan.placement))
        else:  # an earlier model may have found it
            folder.check_free(name)
            (folder.path / name).unlink(missing_ok=True)
    return folder.path / case.output
