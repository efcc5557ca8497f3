"""A model's label map as a draft, to correct in 3D Slicer."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..io import formats
from ..io.volume import Volume
from ..labels.colours import class_colours
from .cases import Case
from .memory import note_draft
from .outputs import OutputFolder

SCAN_COPIES = "images"  # the folder among the drafts


def draft_name(case: Case) -> Path:
    """Scans that differ only in their extension have it in their names, and so in their drafts'."""
    stem = case.output if formats.extension(Path(case.name)) else formats.without_extension(case.output)
    return Path(f"{stem}.seg.nrrd")


def write_draft(folder: OutputFolder, case: Case, label: np.ndarray, scan: Volume, classes: Mapping[str, int]) -> Path:
    """`scan.overlaps` says which of the label's values stand for several classes."""
    name = draft_name(case)
    grid = Volume(scan.data, scan.placement, overlaps=scan.overlaps)
    if scan.affine is None:  # 3D Slicer does not open HDF5, so it gets a copy of the scan
        copy = name.with_name(name.name.removesuffix(".seg.nrrd") + ".nrrd")
        folder.inner(SCAN_COPIES).write_map(copy, case.read_image().data[0], grid)
    note_draft(case.image[0])
    colours = class_colours(classes.values())
    return folder.write_draft(name, label, grid, {value: (text, colours[value]) for text, value in classes.items()})
