"""Labels in which some classes are not drawn. Their background rules out only the classes that are."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ..errors import InputError
from .options import DataOptions
from .records import Record, Survey

LARGE_VOXELS = 500  # a class of this many voxels, or of LARGE_ML, is no small finding
LARGE_ML = 1.0
STEADY = 3  # the most that the middle half of an organ's volumes differ by. Lesions differ more, and may be absent.


def settle_unfinished(survey: Survey, options: DataOptions) -> None:
    """Note in each record the classes that its label does not draw, and ask where that is unclear."""
    values = {value for label in survey.labels for value in label.structures}
    classes = {value: survey.class_name(value) for value in sorted(values)}
    classes = {value: name for name, value in (options.classes or {}).items()} or classes
    for records in survey.records.values():
        for index, record in enumerate(records):
            try:
                records[index] = _settled(record, classes, survey)
            except InputError as error:
                survey.problems += error.args
    survey.problems += _questions(survey.records["labeled"], classes)
    if unfinished := [record for record in survey.everything if record.undrawn_classes]:
        names = ", ".join(classes[value] for value in unfinished[0].undrawn_classes)
        survey.notes.append(
            f"{len(unfinished)} labels leave classes undrawn, as {unfinished[0].case.name} does {names}. Those are "
            "neither background nor scored there. If they are truly absent, give --missing_classes absent."
        )


def _settled(record: Record, classes: Mapping[int, str], survey: Survey) -> Record:
    if record.label is None:
        return record
    case = record.case
    case.check_drawn(survey.cohort.class_names | dict(classes))
    undrawn = case.undrawn_classes(record.label.structures, classes)
    if undrawn and len(undrawn) == len(classes):
        raise InputError(
            f"{case.label[0]}: draws none of the classes. Move it away, to use its scan unlabelled. "
            f"If they are truly absent, give --accept {shlex.quote(case.name)}."
        )
    return replace(record, undrawn_classes=undrawn)


def _questions(records: list[Record], classes: Mapping[int, str]) -> Iterator[str]:
    """A few slices may miss any class, so only whole labels are in doubt."""
    whole = [record for record in records if record.label and not record.label.part]
    for value, name in classes.items():
        holders = [record for record in records if record.label and value in record.label.structures]
        lacking = [
            record.case
            for record in whole
            if record.label and value not in record.label.structures
            if record.case.missing_classes == "ask" and record.case.drawn is None and not record.case.has_structures
        ]
        if lacking and len(holders) >= min(2, len(lacking)) and _is_large_and_steady(holders, value):
            more = f" and {len(lacking) - 1} more" if lacking[1:] else ""
            yield (
                f"{name} is large in {len(holders)} labels, but missing from {lacking[0].label[0]}{more}. "
                "Is it absent there, or not drawn? Give --missing_classes absent or --missing_classes undrawn."
            )


def _is_large_and_steady(holders: list[Record], value: int) -> bool:
    voxels = np.array([record.label.structures[value].voxels for record in holders if record.label])
    millilitres = voxels * [record.image.voxel_ml or 0 for record in holders]
    small, large = np.percentile(voxels * [record.image.steps.prod() for record in holders], (25, 75), method="nearest")
    return bool((np.median(voxels) >= LARGE_VOXELS or np.median(millilitres) >= LARGE_ML) and large <= STEADY * small)
