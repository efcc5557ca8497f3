"""Which unlabelled scans to label next, and drafts of their labels to correct in 3D Slicer."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..cohort.cases import Case, Cohort
from ..cohort.measure import THUMBNAIL, thumbnail
from ..cohort.outputs import OutputFolder
from ..errors import InputError
from ..files import write_csv
from ..inference.segment import Segmenter
from ..io import formats
from ..io.formats import nrrd
from ..io.volume import Volume
from ..labels.colours import class_colours

TABLE, DRAFTS = Path("suggestions.csv"), "drafts"
SAME_SUBJECT = 0.1  # the most novelty that a second scan of one person has
UNUSUAL = 0.25  # the weight of a scan unlike the cohort, whose label teaches little about the rest


def rank(doubt: np.ndarray, looks: np.ndarray, subjects: Sequence[str]) -> list[tuple[int, float]]:
    """Greedily by doubt times novelty: (index, novelty) of each candidate, best first.

    `looks` (unit vectors) and `subjects` have the candidates first, and then the labelled scans. Novelty is
    the distance to the nearest scan that is labelled or ranked higher, in typical distances, and at most 1.
    """
    count, people = len(doubt), np.unique(subjects, return_inverse=True)[1]
    some = looks[:: len(looks) // 300 + 1]
    typical = np.median((1 - some @ some.T)[~np.eye(len(some), dtype=bool)]) if len(some) > 1 else 1
    novelty, waiting, order = np.ones(count), np.ones(count, bool), []

    def take(index: int) -> None:
        distance = (1 - looks[:count] @ looks[index]).clip(0) / max(typical, 1e-6)
        limit = np.where(people[:count] == people[index], SAME_SUBJECT, 1)
        np.minimum(novelty, np.minimum(distance, limit), out=novelty)

    for labelled in range(count, len(looks)):
        take(labelled)
    for _ in range(count):
        best = int(np.where(waiting, doubt * novelty, -1).argmax())
        order.append((best, float(novelty[best])))
        waiting[best] = False
        take(best)
    return order


def suggest_labels(segmenter: Segmenter, cohort: Cohort, out: Path, drafts: int) -> Path:
    """A scan that cannot be read is left out, and named once the rest are ranked."""
    if not cohort.unlabeled:
        raise InputError(*cohort.problems, "there are no unlabelled scans to choose from. Name some with --data.")
    folder = OutputFolder(out, [*cohort.labeled, *cohort.unlabeled])
    folder.check_free(TABLE)
    cases, looks, verdicts, doubt, problems = [], [], [], [], list[str]()
    for case in tqdm([*cohort.unlabeled, *cohort.labeled], "predicting", leave=False, disable=None, unit="scan"):
        try:
            if case.label:
                prepared = segmenter.models[0].preprocessor(case)
            else:
                result = segmenter(case)
                prepared = result.prepared
                confidence, flags, unusual = segmenter.judge(result)
                verdicts.append((confidence, flags))
                doubt.append((1 - confidence) * (UNUSUAL if unusual else 1))
            cases.append(case)
            looks.append(thumbnail(prepared.image[0].numpy(), THUMBNAIL).ravel())
        except InputError as error:
            problems += error.args
    if not doubt:
        raise InputError(*problems[:3], "no unlabelled scan could be read. If they have moved, say where with --data.")
    rows = []
    for place, (index, novelty) in enumerate(rank(np.array(doubt), np.array(looks), [c.person for c in cases]), 1):
        case, (confidence, flags), draft = cases[index], verdicts[index], None
        try:
            draft = _write_draft(segmenter, case, folder.inner(DRAFTS)) if place <= drafts else None
        except InputError as error:
            problems += error.args
        scores = {"priority": doubt[index] * novelty, "confidence": confidence, "novelty": novelty}
        rows.append(
            {"rank": place, "case": case.name}
            | {name: round(score, 5) for name, score in scores.items()}
            | {"flags": "; ".join(flags), "image": case.image[0], "draft": draft}
        )
    table = folder.write(TABLE, lambda path: write_csv(path, rows, list(rows[0])))
    print(f"Ranked {len(rows)} scans in {table}")
    for row in rows[:drafts]:
        print(f"  {row['rank']}. {row['case']} (confidence {row['confidence']:.3f}): {row['draft'] or 'no draft'}")
    if problems:
        raise InputError(*problems)
    return table


def _write_draft(segmenter: Segmenter, case: Case, folder: OutputFolder) -> Path:
    result, stem = segmenter(case), formats.without_extension(case.output)
    scan = result.prepared.scan
    grid = Volume(scan.data, scan.placement)
    if scan.affine is None:  # 3D Slicer does not open HDF5, so it gets a copy of the scan
        folder.inner("images").write_map(Path(f"{stem}.nrrd"), case.read_image().data[0], grid)
    colours = class_colours(segmenter.classes.values())
    segments = {value: (name, colours[value]) for name, value in segmenter.classes.items()}
    return folder.write(Path(f"{stem}.seg.nrrd"), partial(nrrd.write, label=result.label, like=grid, segments=segments))
