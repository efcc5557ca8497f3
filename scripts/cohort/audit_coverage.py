"""Telling the user which labels are partly drawn, and refusing those that cannot be used."""

from collections.abc import Iterator

from ..labels.scheme import UNDRAWN
from .records import Finding, Survey


def coverage_notes(survey: Survey) -> Iterator[str]:
    parts = [record.label.part for record in survey.everything if record.label and record.label.part]
    sliced = [part.slices for part in parts if part.slices]
    if marked := len(parts) - len(sliced):
        yield f"{marked} labels mark voxels to ignore. Those are left out of the training's loss and of the scores."
    if sliced:
        drawn = sum(len(indices) for slices in sliced for indices in slices.drawn)
        yield (
            f"{len(sliced)} labels are drawn on separate slices, {drawn} in all. The other slices count as not "
            "drawn, and not as background. If these labels are whole, give --drawn_on volume."
        )
    if empty := sum(len(indices) for slices in sliced for indices in slices.empty):
        yield f"{empty} empty slices continue an even spacing beyond a structure's end, and count as background."
    training = [label.part and label.part.slices for label in survey.labels if label.structures]
    if training and all(slices and not slices.shows_ends for slices in training):
        yield (
            "No training label shows where its structure ends, so predictions will be too large. "
            "Draw one more slice in a few scans, at right angles to the others."
        )


def coverage_problems(survey: Survey) -> Iterator[str]:
    values = {value for label in survey.labels for value in label.structures}
    if len(values) == UNDRAWN and any(record.label and record.label.part for record in survey.everything):
        yield f"labels that are partly drawn may have {UNDRAWN - 1} classes at most, but these have {len(values)}."


def coverage_findings(survey: Survey) -> Iterator[Finding]:
    for record in survey.everything:
        label = record.label
        if label and label.part and not label.part.share:
            yield Finding(record.case, "marks every voxel to ignore", 0, "Move it away, to use its scan unlabelled.")
        if not label or label.part or record.case.drawn_on == "volume":
            continue
        for value in (value for value, structure in label.structures.items() if structure.in_sheets):
            text = f"{survey.class_name(value)} is drawn on separate slices, but the rest of the label is not"
            yield Finding(record.case, text, value, "Fill in between its slices, or they teach that it has gaps.")
