"""The first scans and slices to draw, before there is a model to ask."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..cohort.audit_classes import NO_LABELS
from ..cohort.cases import Case
from ..cohort.outputs import OutputFolder
from ..cohort.records import Survey
from ..errors import InputError
from ..files import write_csv
from ..io.names import printable
from ..io.oblique import straightened
from ..labels.slices import CROSSING, describe_slices, slices_through

TABLE = Path("suggestions.csv")
MOST_COMPARED = 500  # scans that stand for the cohort, so that the time grows only linearly with it
MIDDLE = np.full(3, 0.5)


def representatives(looks: np.ndarray, subjects: Sequence[str], labelled: int, count: int) -> list[int]:
    """Greedily, the scans that bring the whole cohort nearest to a labelled one. So no outlier comes early.

    `looks` (unit vectors) and `subjects` have the `labelled` scans first. A person's second scan waits for the rest.
    """
    likeness = looks @ looks[:: len(looks) // MOST_COMPARED + 1].T
    picked = list(range(labelled))
    for _ in range(min(count, len(looks) - labelled)):
        gains = np.maximum(likeness, likeness[picked].max(0, initial=-1)).sum(1)
        people = {subjects[index] for index in picked}
        waiting = sorted(set(range(len(looks))).difference(picked))
        picked.append(max(waiting, key=lambda index: (subjects[index] not in people, gains[index])))
    return picked[labelled:]


def suggest_first_slices(survey: Survey, out: Path, slices: int) -> Path:
    """Whatever would stop a training is named once the table is written."""
    problems = [problem for problem in survey.problems if problem != NO_LABELS]
    if not survey.records["unlabeled"]:
        raise InputError(*problems, "there are no unlabelled scans to choose from.")
    records = survey.training
    looks = np.array([record.image.thumbnail.ravel() for record in records])
    subjects = [record.case.person for record in records]
    picked = representatives(looks, subjects, len(survey.records["labeled"]), math.ceil(slices / CROSSING))
    rows = []
    for rank, (index, place) in enumerate(zip(picked, itertools.cycle(_places(survey))), 1):
        case = records[index].case
        voxel = _voxel_at(place, case, survey.oblique_axis)
        chosen = slices_through(voxel, min(CROSSING, slices - CROSSING * (rank - 1)))
        rows.append({"rank": rank, "case": case.name, "image": case.image[0], "slices": describe_slices(chosen)})
    table = OutputFolder(out, [record.case for record in records]).write(
        TABLE, lambda path: write_csv(path, rows, list(rows[0]))
    )
    print(printable(f"There is no model yet, so {table} lists {len(rows)} scans that are typical of the cohort."))
    for row in rows:
        print(f"  {row['rank']}. {row['case']}: {row['slices']}")
    print("Draw those slices, and leave the others empty. If one misses your structure, take one that crosses it.")
    if problems:
        raise InputError(*problems)
    return table


def _places(survey: Survey) -> list[np.ndarray]:
    """Where each class lies in the labels so far, in shares of the canonical scan. With none, it is the middle."""
    found: dict[int, list[np.ndarray]] = {}
    for record in survey.records["labeled"]:
        for value, structure in record.label.structures.items() if record.label else ():
            found.setdefault(value, []).append((structure.centroid + 0.5) / record.image.shape)
    return [np.median(places, 0) for places in found.values()] or [MIDDLE]


def _voxel_at(place: np.ndarray, case: Case, oblique_axis: int | str) -> np.ndarray:
    """By the file's own indices."""
    scan = straightened(case.read_image(), oblique_axis)
    canonical = scan.canonical()
    voxel = np.floor(place * canonical.shape)
    return np.linalg.solve(scan.placement, canonical.placement @ [*voxel, 1])[:3].round().astype(int)
