"""Labels of less effort, simulated from the suite's whole labels on each scan's own grid."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dcpseg.scripts.cohort.cases import Case, Cohort
from dcpseg.scripts.cohort.layouts import find_cohort
from dcpseg.scripts.files import write_json
from dcpseg.scripts.io import formats
from dcpseg.scripts.labels.slices import CROSSING, crossing_slices, on_slices

from .suite import SETS

NOT_DRAWN = 99  # no set has this value
EVERY_LABEL = {"hippocampus": "labeled_159.json"}  # beside a set's datalist. For the others it is all.json.


def suite_cohort(data: Path, name: str) -> tuple[Cohort, list[Case]]:
    """A set's usual cohort, and all its training scans with their whole labels, the usually labelled ones first."""
    place, split = SETS[name]
    source = (data / place).absolute()
    cohort = find_cohort(source, split.get("labeled"))
    others = cohort.hidden or find_cohort(source.with_name(EVERY_LABEL.get(name, "all.json"))).labeled
    unlabelled = {case.image for case in cohort.unlabeled}
    return cohort, [*cohort.labeled, *(case for case in others if case.image in unlabelled)]


def count_slices(cases: list[Case]) -> int:
    """The slices with foreground, if each label had been drawn across the axis that needs fewest."""
    labels = (case.read_label().data[0] for case in cases)
    return sum(min(len(np.unique(indices)) for indices in label.nonzero()) for label in labels)


def on_few_slices(cases: list[Case], slices: int, out: Path, rng: np.random.Generator) -> list[Case]:
    """Three crossing slices through a random voxel of a random class, in one scan after another, and round again."""
    counts = [min(CROSSING, slices - CROSSING * turn) for turn in range(math.ceil(slices / CROSSING))]
    drawn = []
    for place, case in enumerate(cases[: len(counts)]):
        label = case.read_label().data[0]
        planes = [on_slices(label.shape, crossing_slices(label, count, rng)) for count in counts[place :: len(cases)]]
        drawn.append(_with_label(case, np.where(np.any(planes, 0), label, NOT_DRAWN), out / str(place)))
    return drawn


def with_undrawn_classes(cases: list[Case], values: list[int], out: Path, rng: np.random.Generator) -> list[Case]:
    """Each class is left undrawn in a random half of the labels. Every label keeps some class."""
    is_drawn = np.zeros((len(values), len(cases)), bool)
    while not is_drawn.any(0).all():
        is_drawn = np.array([rng.permutation(len(cases)) % 2 == 0 for _ in values])
    drawn = []
    for place, case in enumerate(cases):
        kept = np.compress(is_drawn[:, place], values)
        label = case.read_label().data[0]
        case = _with_label(case, label * np.isin(label, kept), out / str(place))
        drawn.append(replace(case, drawn=tuple(map(str, kept))))
    return drawn


def _with_label(case: Case, label: np.ndarray, stem: Path) -> Case:
    grid = case.read_label()
    file = stem.absolute().with_suffix(".h5" if grid.affine is None else ".nii.gz")
    file.parent.mkdir(parents=True, exist_ok=True)
    formats.write(file, label.astype(np.uint8), grid)
    return replace(case, label=(file,))


def write_datalist(file: Path, cohort: Cohort, labelled: list[Case], labels: dict[str, Any] | None = None) -> Path:
    """The cohort with `labelled` as its only training labels. It has no validation cases, whose labels are whole."""
    scans = {case.image for case in labelled}
    rest = [replace(case, label=()) for case in (*cohort.labeled, *cohort.unlabeled) if case.image not in scans]
    values = sorted({value for case in cohort.labeled for value in np.unique(case.read_label().data).tolist()} - {0})
    plain = {cohort.class_names.get(value, f"class {value}"): value for value in values} | {"ignore": NOT_DRAWN}
    write_json(
        file, replace(cohort, labeled=labelled, unlabeled=rest, validation=[]).datalist() | {"labels": labels or plain}
    )
    return file
