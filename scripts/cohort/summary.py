"""A surveyed cohort in a few lines."""

import numpy as np

from ..io.volume import describe
from ..tables import text_table
from .survey import Survey


def _range(sizes: list[np.ndarray]) -> str:
    if not sizes:
        return "not stored"
    low, high = describe(np.min(sizes, 0)), describe(np.max(sizes, 0))
    return low if low == high else f"{low} to {high}"


def cohort_table(survey: Survey) -> list[list[str]]:
    rows = [["", "scans", "channels", "size (voxels)", "spacing (mm)", "foreground"]]
    for use, records in survey.records.items():
        if images := [record.image for record in records]:
            shares = [
                sum(s.voxels for s in r.label.structures.values()) / r.image.shape.prod() for r in records if r.label
            ]
            rows.append(
                [
                    use,
                    str(len(images)),
                    "/".join(sorted({str(image.channels) for image in images})),
                    _range([image.shape for image in images]),
                    _range([image.spacing for image in images if image.spacing is not None]),
                    f"{np.mean(shares):.2%}" if shares else "",
                ]
            )
    return rows


def describe_cohort(survey: Survey) -> str:
    notes = list(survey.notes)
    if survey.cohort.hidden:
        notes.append(f"The labels of {len(survey.cohort.hidden)} unlabelled scans are hidden.")
    if len(survey.cohort.labeled) == 1:
        notes.append("There is only one labelled scan, so copy-paste mixes crops of that scan. More labels will help.")
    if not survey.cohort.unlabeled:
        notes.append("There are no unlabelled scans, so training is supervised, on the labels alone.")
    return "\n".join(["Cohort", text_table(cohort_table(survey)), *(f"  Note: {note}" for note in notes)])
