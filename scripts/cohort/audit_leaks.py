"""Scans and people that would be on both sides of a split."""

import itertools
from collections.abc import Container, Iterator, Sequence

import numpy as np

from .cases import Case
from .memory import sealed
from .records import Record, Survey

_HELD_OUT = ("validation", "test")
SAME_LOOK = 1e-3  # between thumbnails of unit length. Rounding stays under it, and even a second scan is far beyond.


def leaks(survey: Survey) -> Iterator[str]:
    sides = {"training": survey.training} | {use: survey.records[use] for use in _HELD_OUT}
    for earlier, use in itertools.combinations(sides, 2):
        seen = {identity: record.case for record in sides[earlier] for identity in record.identities}
        for record in sides[use]:
            case = record.case
            if twin := seen.get(record.image_digest) or _rescaled_twin(record, sides[earlier]):
                yield (
                    f"{case.image[0]} is in {use}, but the same scan is in {earlier} as {twin.image[0]}, "
                    "so its score would mean nothing. Remove one of the two."
                )
            elif other := seen.get(record.identities[-1]):
                yield (
                    f"{case.image[0]} is in {use}, but its subject {case.subject!r} is in {earlier} as "
                    f"{other.image[0]}, so its score would be too high. Keep a subject's scans on one side. "
                    "If they are two people, give each a `subject` in a datalist."
                )


def _rescaled_twin(record: Record, others: Sequence[Record]) -> Case | None:
    """The same scan with its intensities on another scale, as after normalising."""
    look = record.image.thumbnail
    for other in others if look.any() else ():
        if np.linalg.norm(other.image.thumbnail - look) < SAME_LOOK and (other.image.shape == record.image.shape).all():
            return other.case
    return None


def trained_identities(survey: Survey) -> set[str]:
    """The scans and subjects that a run on this cohort sees, for a later run that starts from it."""
    return {identity for record in survey.training for identity in record.identities}


def leaks_from(earlier: Container[str], survey: Survey, model: object) -> Iterator[str]:
    """The held-out cases whose scan or subject is among the `earlier` identities that `model` was trained on.

    An exported bundle has them sealed.
    """
    for record in (record for use in _HELD_OUT for record in survey.records[use]):
        if seen := [identity for identity in record.identities if identity in earlier or sealed(identity) in earlier]:
            what = "it" if record.image_digest in seen else f"its subject {record.case.subject!r}"
            yield f"{record.case.image[0]} is held out, but the model in {model} was trained on {what}."
