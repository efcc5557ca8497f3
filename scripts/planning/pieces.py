"""Which classes may lose pieces: organs all but their largest, and other single structures only doubtful ones."""

from collections.abc import Sequence

import numpy as np

from ..cohort.measure import LabelFacts
from ..cohort.survey import Record, Survey
from ..errors import InputError
from ..labels.pieces import FOREGROUND
from ..labels.scheme import LabelScheme
from .choices import Plan

# Two lesions often lie near each other by chance. It takes four labels of one class to rule that out, or fewer
# labels of more classes: each class counts once for every label after the first.
LEAST_AGREEMENTS = 3
LEAST_TOLERANCE = 0.1  # of the whole foreground's extent: how far even a small organ moves between people


def plan_pieces(plan: Plan, survey: Survey) -> None:
    values = list(plan.settings["classes"].values())
    labels = survey.labels
    scheme = LabelScheme(plan.settings["classes"], regions=plan.settings["regions"])
    apart = [value for value in values if value not in scheme.overlapping]  # a piece of any other would leave a hole
    single = [value for value in apart if _is_single(labels, value)]
    organs = _organs(survey.records["labeled"], values)
    one_piece = [value for value in single if value in organs]
    if organs == values and all(label.whole and len(label.structures) == len(values) for label in labels):
        one_piece.insert(0, FOREGROUND)

    reason = "organs: one piece, in the same place in every label; 0 is all classes together"
    one_piece = plan.choose("one_piece", one_piece, reason)
    candidates = [value for value in apart if value in single or value in organs]
    others = [] if one_piece == "all" or plan.was_given("one_piece") else [v for v in candidates if v not in one_piece]
    reason = "organs in several pieces, and other structures in one: further pieces stay if the model is sure of them"
    plan.choose("sure_pieces", others, reason)
    reason = "each class's middle in the labels, as fractions of the scan"
    plan.choose("usual_places", [_usual_place(survey.records["labeled"], value) for value in values], reason)
    if len(plan.settings["usual_places"]) not in (0, len(values)):
        raise InputError(f"usual_places needs one place for each of the {len(values)} classes, or none at all.")
    for name, known in (("one_piece", [FOREGROUND, *values]), ("sure_pieces", values)):
        if plan.settings[name] != "all" and (stray := set(plan.settings[name]) - set(known)):
            raise InputError(f"{name} names {sorted(stray)}, but the classes are {values}.")


def _usual_place(records: Sequence[Record], value: int) -> list[float]:
    middles = [
        (record.label.structures[value].centroid + 0.5) / record.image.shape
        for record in records
        if record.label and value in record.label.structures
    ]
    return list(np.mean(middles, 0).round(2).tolist())


def _is_single(labels: Sequence[LabelFacts], value: int) -> bool:
    seen = [label.structures[value].whole for label in labels if value in label.structures]
    return len(seen) > 1 and all(seen)


def _organs(records: Sequence[Record], values: list[int]) -> list[int]:
    """The classes that every label has, and has in the same place. None, if the labels are too few to tell."""
    labels = [record.label for record in records if record.label]
    always = [value for value in values if all(value in label.structures for label in labels)]
    if not always:
        return []
    shapes = np.array([record.image.shape for record in records])[:, None]
    steps = np.array([record.image.steps for record in records])[:, None]
    centroids = np.array([[label.structures[value].centroid for value in always] for label in labels])
    boxes = np.array([[label.structures[value].box for value in always] for label in labels])  # label, class, end, axis
    middles = centroids.mean(1, keepdims=True)
    extents = np.ptp(boxes, axis=(1, 2))[:, None]

    # Fields of view differ, so the classes are placed together in the scan, and then each among the others.
    if not _stay_within((middles + 0.5) / shapes, extents / shapes / 2).all():
        return []
    tolerances = np.maximum(np.ptp(boxes, axis=2) / 2, LEAST_TOLERANCE * extents)
    in_place = _stay_within((centroids - middles) * steps, tolerances * steps)
    organs = [value for value, is_in_place in zip(always, in_place, strict=True) if is_in_place]
    return organs if len(organs) * (len(labels) - 1) >= LEAST_AGREEMENTS else []


def _stay_within(places: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Per class: whether each label has it within the usual tolerance of its usual place."""
    return np.asarray((np.abs(places - np.median(places, 0)) <= np.median(tolerances, 0)).all((0, 2)))
