"""Labels in which classes have changed places.

A class is described by its place, size, compactness and brightness, each relative to the label's other classes,
and by how far those enclose it.
A label is named if its classes are far from what the other labels show, but match them well under other values.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from .records import Finding, Record, Survey

# How far a feature may differ between people, however well a few labels happen to agree.
LEAST_SHIFT = 0.25  # of a class's radius
LEAST_SPREADS = (0.15, 0.15, 0.08, 0.05)  # of the logarithms of volume, length and surface, and of the brightness
LEAST_OPENNESS = 0.06  # of a class's surface, in the share that meets no other class
FREEDOM = 4  # of Student's t, whose heavy tails keep one odd feature, as of a turned scan, from outweighing the rest
LEAST_EVIDENCE = 12.0  # the logarithm of a likelihood ratio. True labels of hearts, necks and abdomens stay under 5.
MOST_MISFIT = 0.55  # of the present values' misfit: the other values must fit well, and not only better
MOST_COMPARED = 50  # other labels, so that the time grows only linearly with the cohort

Features = dict[int, np.ndarray]  # by label value: three coordinates, those of LEAST_SPREADS, and the openness


def exchanged_classes(survey: Survey) -> Iterator[Finding]:
    records = [record for record in survey.everything if record.label and len(record.label.structures) > 1]
    records = [record for record in records if record.is_whole]  # a few slices show places too roughly
    features = list(map(_features, records))
    for index, (record, own) in enumerate(zip(records, features, strict=True)):
        comparable = (other for place, other in enumerate(features) if place != index and own.keys() <= other.keys())
        others = [other for other, _ in zip(comparable, range(MOST_COMPARED), strict=False)]
        if others and (moves := _better_values(own, others)):
            names = " and ".join(map(survey.class_name, moves))
            text = f"{names} seem to be exchanged: each has the place and size that other labels give another of them"
            yield Finding(record.case, text, next(iter(moves)), "Correct its values, or its sides if it is mirrored.")


def _features(record: Record) -> Features:
    assert record.label is not None
    steps, image = record.image.steps, record.image
    features = {}
    for value, structure in record.label.structures.items():
        volume = structure.voxels * steps.prod()
        surface = structure.faces @ (steps.prod() / steps)
        brightness = structure.median[0] / (image.high[0] - image.low[0] or 1)
        shape = np.log([volume, (structure.span * steps).max(), surface / volume ** (2 / 3)])
        openness = np.median(structure.open_faces / structure.faces)  # thick slices leave one axis open
        features[value] = np.array([*structure.centroid * steps, *shape, brightness, openness])
    return features


def _better_values(own: Features, others: list[Features]) -> dict[int, int]:
    """For each class that clearly belongs under another value: that value."""
    values = list(own)
    table = np.array([[label[value] for value in values] for label in (own, *others)])
    logs = table[1:, :, 3:5]
    medians = np.median(logs, 0)
    volume, length = np.exp(medians).T
    radius = (3 * volume / (4 * np.pi)) ** (1 / 3)
    reach = length / 2
    table[..., :-1] -= table[..., :-1].mean(1, keepdims=True)
    usual = np.median(table[1:], 0)
    least = np.column_stack([*[LEAST_SHIFT * radius] * 3, np.tile((*LEAST_SPREADS, LEAST_OPENNESS), (len(values), 1))])
    deviations = abs(table[1:] - usual)
    spread = np.maximum(1.5 * np.median(deviations, 0), least)  # 1.5 deviations are about one sigma
    offsets = table[0][:, None] - usual  # of each class, if it had each value
    misfits = (FREEDOM + 1) / 2 * np.log1p((offsets / spread) ** 2 / FREEDOM)
    _, best = linear_sum_assignment(misfits.sum(-1))
    moved = np.flatnonzero(best != np.arange(len(values)))
    if not len(moved):
        return {}
    before = misfits[moved, moved]
    after = misfits[moved, best[moved]]
    # Lesions have any place and size. So those count only if the other values bring each class to its usual place.
    shifts = offsets[moved, best[moved], :3]
    if (np.linalg.norm(shifts - shifts.mean(0), axis=1) > reach[best[moved]]).any():
        before = before[:, 5:]
        after = after[:, 5:]
    if before.sum() - after.sum() < LEAST_EVIDENCE or after.sum() > MOST_MISFIT * before.sum():
        return {}
    return {values[index]: values[best[index]] for index in moved}
