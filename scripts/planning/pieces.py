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
# A large cohort always has some labels with an organ elsewhere, while lesions are elsewhere in most.
UNANIMOUS_LABELS = 6  # so few must all have it in one place
ASTRAY_SHARE = 1 / 3  # of the further ones need not

# A slice cuts a curved or branching organ into separate sections, so a partly drawn label may show false pieces.
MAIN_SECTION = 0.9  # of what is drawn, the least that the largest section of a single structure holds
SINGLE_SECTIONS = 2 / 3  # of the partly drawn labels must show such a section
LONG_SECTIONS = 0.9  # the quantile of the sections' lengths that stands for the structure's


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

    reason = "organs: one piece, in the same place in the labels; 0 is all classes together"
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
    """Whether the class is one piece in every label that is drawn throughout, and in most of the others."""
    seen = [label for label in labels if value in label.structures]
    if len(seen) < 2 or not all(label.structures[value].whole for label in seen if not label.part):
        return False
    sections = [label.structures[value] for label in seen if label.part]
    singles = sum(section.pieces[0] >= MAIN_SECTION * section.voxels for section in sections)
    return singles >= SINGLE_SECTIONS * len(sections)


def _is_absent(record: Record, value: int) -> bool:
    """Slices may have missed a class that they lack, and so may whoever did not draw it."""
    label = record.label
    return bool(label and not label.part and value not in label.structures and value not in record.undrawn_classes)


def _organs(records: Sequence[Record], values: list[int]) -> list[int]:
    """The classes that no scan lacks, and that stay in one place. None, if the labels are too few to tell."""
    always = [value for value in values if not any(_is_absent(record, value) for record in records)]
    records = [record for record in records if record.label and record.label.structures.keys() & always]
    if not records:
        return []
    shapes = np.array([record.image.shape for record in records])[:, None]
    steps = np.array([record.image.steps for record in records])[:, None]
    centroids, starts, stops = _places(records, always)

    # A class that a label does not show is taken to lie at its usual distance from the others, and have its usual size.
    usual = np.nanmedian(centroids / shapes, 0)
    offsets = (usual - usual.mean(0)) * shapes
    middles = np.nanmean(centroids - offsets, 1, keepdims=True)
    halves = np.nanmedian(stops - starts, 0) / 2
    first = np.where(np.isnan(starts), middles + offsets - halves, starts).min(1, keepdims=True)
    last = np.where(np.isnan(stops), middles + offsets + halves, stops).max(1, keepdims=True)
    extents = last - first

    # Fields of view differ, so the classes are placed together in the scan, and then each among the others.
    if not _stay_within((middles + 0.5) / shapes, extents / shapes / 2).all():
        return []
    sides = (stops - starts) * steps
    # A slice may cross a long organ anywhere along it, and only some slices show how long it is.
    is_partial = [bool(record.label and record.label.part) for record in records]
    sides[is_partial] = np.nanquantile(sides.max(2), LONG_SECTIONS, 0)[:, None]
    tolerances = np.maximum(sides / 2, LEAST_TOLERANCE * extents * steps)
    # A class pulls the middle with it, so it strays further from the other classes than from the middle.
    shown = np.isfinite(centroids).sum(1, keepdims=True)
    strays = (centroids - middles - offsets) * shown / np.maximum(shown - 1, 1)
    in_place = _stay_within(strays * steps, tolerances)
    agreements = np.isfinite(centroids[:, in_place, 0]).sum(0) - 1
    return np.compress(in_place, always).tolist() if agreements.sum() >= LEAST_AGREEMENTS else []


def _places(records: Sequence[Record], values: list[int]) -> np.ndarray:
    """The centroids, and the starts and stops of the boxes: each by label, class and axis. NaN is a class not seen."""
    places = np.full((3, len(records), len(values), 3), np.nan)
    for row, record in enumerate(records):
        for column, value in enumerate(values):
            if record.label and (structure := record.label.structures.get(value)):
                places[:, row, column] = structure.centroid, *structure.box
    return places


def _stay_within(places: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Per class: whether nearly every label that shows it has it within the usual tolerance of its usual place."""
    is_astray = (np.abs(places - np.nanmedian(places, 0)) > np.nanmedian(tolerances, 0)).any(2)
    seen = np.isfinite(places[:, :, 0]).sum(0)
    return np.asarray(is_astray.sum(0) <= ASTRAY_SHARE * np.maximum(seen - UNANIMOUS_LABELS, 0))
