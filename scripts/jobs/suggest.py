"""Which unlabelled scans to label next, and drafts of their labels to correct in 3D Slicer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..cohort.cases import Case, Cohort
from ..cohort.drafts import write_draft
from ..cohort.measure import THUMBNAIL, thumbnail
from ..cohort.outputs import OutputFolder
from ..cohort.provenance import DRAFTS, PREDICTION, Written
from ..errors import InputError, noting
from ..files import write_csv
from ..inference.confidence import judge
from ..inference.segment import Segmenter
from ..labels.scheme import IGNORE
from ..labels.slices import CROSSING, crossing_slices, describe_slices, on_slices
from ..pipeline.preprocess import Prepared
from .first_slices import TABLE

SAME_SUBJECT = 0.1  # the most novelty that a second scan of one person has
UNUSUAL = 0.25  # the weight of a scan unlike the cohort, whose label teaches little about the rest
TYPICAL_SCANS = 300  # enough to tell the typical distance between two scans

Looks = list[tuple[Case, np.ndarray]]  # scans with their thumbnails, as unit vectors


def rank(doubt: np.ndarray, looks: np.ndarray, subjects: Sequence[str]) -> list[tuple[int, float]]:
    """Greedily by doubt times novelty: (index, novelty) of each candidate, best first.

    `looks` (unit vectors) and `subjects` have the candidates first, and then the labelled scans. Novelty is
    the distance to the nearest scan that is labelled or ranked higher, in typical distances, and at most 1.
    """
    count = len(doubt)
    people = np.unique(subjects, return_inverse=True)[1]
    some = looks[:: len(looks) // TYPICAL_SCANS + 1]
    typical = np.median((1 - some @ some.T)[~np.eye(len(some), dtype=bool)]) if len(some) > 1 else 1
    novelty = np.ones(count)
    waiting = np.ones(count, bool)
    order = []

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


@dataclass(frozen=True)
class _Candidate:
    """An unlabelled scan, and what the model made of it."""

    case: Case
    look: np.ndarray
    confidence: float
    flags: list[str]
    unusual: bool

    @property
    def doubt(self) -> float:
        return (1 - self.confidence) * (UNUSUAL if self.unusual else 1)


def suggest_labels(segmenter: Segmenter, cohort: Cohort, out: Path, drafts: int, slices: int | None = None) -> Path:
    """A scan that cannot be read is left out, and named once the rest are ranked.

    With `slices`, the drafts have that many slices between them, and `drafts` does not count.
    """
    if slices:
        drafts = math.ceil(slices / CROSSING)
    cohort = _without_unedited_drafts(cohort, out / DRAFTS)
    if not cohort.unlabeled:
        raise InputError(*cohort.problems, "there are no unlabelled scans to choose from. Name some with --data.")
    folder = OutputFolder(out, [*cohort.labeled, *cohort.unlabeled])
    folder.check_free(TABLE)
    problems: list[str] = []
    candidates, labelled = _examine(segmenter, cohort, problems)
    if not candidates:
        raise InputError(*problems[:3], "no unlabelled scan could be read. If they have moved, say where with --data.")
    rows = []
    for place, (candidate, novelty) in enumerate(_ranked(candidates, labelled), 1):
        draft = None
        chosen = ""
        if place <= drafts:
            with noting(problems):
                count = slices and min(CROSSING, slices - CROSSING * (place - 1))
                draft, chosen = _write_draft(segmenter, candidate.case, folder.inner(DRAFTS), count)
        rows.append(_row(place, candidate, novelty, draft) | ({"slices": chosen} if slices else {}))
    table = folder.write(TABLE, lambda path: write_csv(path, rows, list(rows[0])))
    print(f"Ranked {len(rows)} scans in {table}")
    for row in rows[:drafts]:
        print(f"  {row['rank']}. {row['case']} (confidence {row['confidence']:.3f}): {row['draft'] or 'no draft'}")
    if slices:
        print("Correct the slices that the table names, and leave the segment `ignore` on all the others.")
    if problems:
        raise InputError(*problems)
    return table


def _without_unedited_drafts(cohort: Cohort, drafts: Path) -> Cohort:
    """A scan whose label is a model's unedited output still needs labelling."""
    written = Written.around((case.label[0] for case in cohort.labeled), drafts)

    def is_unedited(case: Case) -> bool:
        try:
            return written.source(replace(case, segments=None).read_label(case.read_image()), case) == PREDICTION
        except InputError:  # it is named when its scan is examined
            return False

    unedited = list(filter(is_unedited, cohort.labeled))
    labeled = [case for case in cohort.labeled if case not in unedited]
    return replace(cohort, labeled=labeled, unlabeled=cohort.unlabeled + [replace(c, label=()) for c in unedited])


def _examine(segmenter: Segmenter, cohort: Cohort, problems: list[str]) -> tuple[list[_Candidate], Looks]:
    """The unlabelled scans as candidates, and how the labelled ones look."""
    candidates = []
    labelled = []
    for case in tqdm([*cohort.unlabeled, *cohort.labeled], "predicting", leave=False, disable=None, unit="scan"):
        with noting(problems):
            if case.label:
                labelled.append((case, _look(segmenter.models[0].preprocessor(case))))
            else:
                result = segmenter(case)
                candidates.append(_Candidate(case, _look(result.prepared), *judge(segmenter, result)))
    return candidates, labelled


def _look(prepared: Prepared) -> np.ndarray:
    return thumbnail(prepared.image[0].numpy(), THUMBNAIL).ravel()


def _ranked(candidates: list[_Candidate], labelled: Looks) -> list[tuple[_Candidate, float]]:
    """Each candidate with its novelty, best first."""
    scans = [(candidate.case, candidate.look) for candidate in candidates] + labelled
    doubt = np.array([candidate.doubt for candidate in candidates])
    order = rank(doubt, np.array([look for _, look in scans]), [case.person for case, _ in scans])
    return [(candidates[index], novelty) for index, novelty in order]


def _row(place: int, candidate: _Candidate, novelty: float, draft: Path | None) -> dict[str, Any]:
    return {
        "rank": place,
        "case": candidate.case.name,
        "priority": round(candidate.doubt * novelty, 5),
        "confidence": round(candidate.confidence, 5),
        "novelty": round(novelty, 5),
        "flags": "; ".join(candidate.flags),
        "image": candidate.case.image[0],
        "draft": draft,
    }


def _write_draft(segmenter: Segmenter, case: Case, folder: OutputFolder, slices: int | None) -> tuple[Path, str]:
    """Returns the draft, and its slices in words. All other slices are marked to ignore."""
    result = segmenter(case)
    scan = replace(result.prepared.scan, overlaps=segmenter.labels.overlaps)
    if not slices:
        return write_draft(folder, case, result.label, scan, segmenter.classes), ""
    chosen = crossing_slices(result.label, slices, np.random.default_rng(list(case.name.encode())))
    spare = max(*segmenter.classes.values(), *segmenter.labels.values) + 1
    label = result.label.astype(np.min_scalar_type(spare))
    label[~on_slices(label.shape, chosen)] = spare
    return write_draft(folder, case, label, scan, {**segmenter.classes, IGNORE: spare}), describe_slices(chosen)
