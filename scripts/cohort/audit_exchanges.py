"""Labels in which classes have changed places.

A class is described by its place, size, compactness and brightness, each relative to the label's other classes.
A label is named if its classes are far from what the other labels show, but match them well under other values.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from .records import Finding, Record, Survey

# How far a feature may differ between people, however well a few labels happen to agree.
LEAST_SHIFT = 0.25  # of a class's radius
LEAST_SPREADS = (0.15, 0.08, 0.05)  # of the logarithms of size and surface, and of the scan's range of brightness
FITS, MISFITS = 3.0, 5.0  # in such spreads
FAR_BETTER = 2.5  # times nearer to the usual: with few labels, even the right values seldom fit in every feature
MOST_COMPARED = 50  # other labels, so that the time grows only linearly with the cohort

Features = dict[int, np.ndarray]  # by label value: three coordinates, and then one entry for each of LEAST_SPREADS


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
        shape = np.log([volume, surface / volume ** (2 / 3)])
        features[value] = np.array([*structure.centroid * steps, *shape, brightness])
    return features


def _better_values(own: Features, others: list[Features]) -> dict[int, int]:
    """For each class that clearly belongs under another value: that value."""
    values = list(own)
    table = np.array([[label[value] for value in values] for label in (own, *others)])
    radius = (3 * np.exp(np.median(table[1:, :, 3], 0)) / (4 * np.pi)) ** (1 / 3)
    table -= table.mean(1, keepdims=True)
    usual = np.median(table[1:], 0)
    least = np.column_stack([*[LEAST_SHIFT * radius] * 3, np.tile(LEAST_SPREADS, (len(values), 1))])
    spread = np.maximum(1.5 * np.median(np.abs(table[1:] - usual), 0), least)  # 1.5 deviations are about one sigma
    errors = np.abs(table[0][:, None] - usual) / spread  # of each class, if it had each value
    _, best = linear_sum_assignment((errors**2).sum(-1))
    moved = np.flatnonzero(best != np.arange(len(values)))
    before, after = errors[moved, moved], errors[moved, best[moved]]
    if before.max(initial=0) < MISFITS:
        return {}
    if after.max() > FITS and np.linalg.norm(before) < FAR_BETTER * np.linalg.norm(after):
        return {}
    return {values[index]: values[best[index]] for index in moved}
