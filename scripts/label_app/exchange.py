"""Scans, drafts and labels as 3D Slicer takes and gives them. It numbers segments by their place in a list."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np

from ..cohort.cases import Case
from ..cohort.drafts import draft_name, write_draft
from ..cohort.naming import words
from ..cohort.outputs import OutputFolder
from ..cohort.provenance import CORRECTED, DRAFTS, Written
from ..cohort.values import label_values, renumber
from ..errors import InputError, unknown
from ..inference.segment import Segmenter
from ..io import formats
from ..io.volume import Volume
from ..labels.scheme import IGNORE
from ..labels.slices import crossing_slices, on_slices
from .project import Project


def segments(project: Project) -> dict[str, int]:
    """The segments that 3D Slicer is offered, in their order, with their values in the project's labels."""
    return project.classes | {IGNORE: project.ignore}


def scan_for_slicer(project: Project, case: Case) -> Path:
    """A copy in NRRD, so that 3D Slicer has the scan on dcpseg's own grid, whatever its format."""
    scan = case.read_image()
    if project.channel >= len(scan.data):
        raise InputError(f"channel is {project.channel}, but {case.name} has {len(scan.data)}, counted from 0.")
    file = project.path / "for-slicer" / f"{case.name}.nrrd"
    file.parent.mkdir(parents=True, exist_ok=True)
    formats.write(file, scan.data[project.channel], _grid(scan))
    return file


def draft_for_slicer(project: Project, segmenter: Segmenter, case: Case, slices: int = 0) -> Path:
    """A file for MONAI Label to send and delete. With `slices`, all but so many are marked to ignore."""
    result = segmenter(replace(case, label=()))
    grid = _grid(result.prepared.scan)
    label = result.label.astype(np.min_scalar_type(max(segments(project).values())))
    if slices:
        chosen = crossing_slices(label, slices, np.random.default_rng(list(case.name.encode())))
        label[~on_slices(label.shape, chosen)] = project.ignore
    write_draft(OutputFolder(project.path / DRAFTS, ()), case, label, grid, segments(project))
    places = {value: place for place, value in enumerate(segments(project).values(), 1)}
    file = project.path / DRAFTS / f".{uuid4().hex}.nrrd"
    formats.write(file, renumber(label, places), grid)
    return file


def submit(project: Project, case: Case, upload: Path, names: Sequence[str]) -> None:
    """Keep `upload` as the case's label. `names` are those of its values from 1 up, unless it has its own."""
    scan = case.read_image()
    stored = Case(case.image, (upload,)).read_label(scan)
    if stored.overlaps:
        raise InputError("some segments overlap. Give each voxel to one segment, and submit the label again.")
    label = _in_project_values(project, stored.data[0], stored.segments or dict(enumerate(names, 1)))
    drafts = project.path / DRAFTS
    if label.any() and Volume(label[None], scan.placement).fingerprint() in Written.into([drafts]).fingerprints:
        raise InputError("this is the model's own draft, which teaches it nothing. Correct it, or take the next scan.")
    mark = CORRECTED if (drafts / draft_name(case)).exists() else ""
    _keep(project, case, label, replace(_grid(scan), mark=mark))
    project.write_datalist()


def _in_project_values(project: Project, label: np.ndarray, names: dict[int, str]) -> np.ndarray:
    known = {words(name): value for name, value in segments(project).items()}
    changes = {}
    for value in filter(None, label_values(label, "the label")):
        name = names.get(value, f"number {value}")
        if words(name) not in known:
            raise InputError(f"{unknown('segment', name, segments(project))} Rename or delete that segment.")
        changes[value] = known[words(name)]
    return renumber(label, changes)


def _keep(project: Project, case: Case, label: np.ndarray, grid: Volume) -> None:
    """A label that was submitted before goes to `replaced`, under a number."""
    file = project.label_file(case)
    file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=project.path) as scratch:
        formats.write(Path(scratch, file.name), label, grid)
        if file.exists():
            earlier = project.path / "replaced" / case.name
            earlier.mkdir(parents=True, exist_ok=True)
            number = max((int(old.stem) for old in earlier.glob("*.nrrd") if old.stem.isdecimal()), default=0) + 1
            file.rename(earlier / f"{number}.nrrd")
        Path(scratch, file.name).replace(file)


def _grid(scan: Volume) -> Volume:
    return Volume(scan.data, scan.placement)
