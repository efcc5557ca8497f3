"""The audit's tables: a row for every file, for every series, and for every label and class."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..io.volume import describe
from .cases import Case
from .listing import MODEL_OUTPUT, UNKNOWN_FORMAT, UNREADABLE
from .records import Record, Survey
from .studies import Offer

Row = dict[str, Any]
FILE_COLUMNS = ["file", "part", "case", "subject", "use", "size", "spacing", "note", "stands_out"]
SERIES_COLUMNS = ["file", "patient", "study", "modality", "number", "description", "slices", "labelled", "used"]
LABEL_COLUMNS = [
    *("case", "subject", "use", "source", "class", "name", "voxels", "ml", "pieces", "largest_piece_share"),
    *("drawn_slices", "spanned_slices", "slice_axis", "drawn_share", "stands_out", "file"),
]


def file_rows(survey: Survey) -> list[Row]:
    rows = list(_case_files(survey))
    for file, reason in sorted(survey.cohort.passed_over.items()):
        column = "stands_out" if reason in (UNKNOWN_FORMAT, UNREADABLE, MODEL_OUTPUT) else "note"
        rows.append({"file": file, "part": "passed over", column: reason})
    return rows


def _case_files(survey: Survey) -> Iterator[Row]:
    records = {record.case.image: record for record in survey.everything}
    hidden = {case.image: case.label for case in survey.cohort.hidden}
    findings = defaultdict(list)
    for finding in survey.findings:
        findings[(finding.case.image if finding.value is None else finding.case.label)[0]].append(finding.text)
    for use, cases in survey.cohort.groups().items():
        for case in cases:
            shared: Row = {"case": case.name, "subject": case.subject, "use": use}
            if record := records.get(case.image):
                spacing = record.image.spacing
                shared |= {
                    "size": describe(record.image.shape),
                    "spacing": "" if spacing is None else describe(spacing),
                }
            for file, part in _parts(case, hidden.get(case.image, ())).items():
                texts = findings[file] if record else ["its case cannot be read"]
                yield shared | {"file": file, "part": part, "stands_out": "; ".join(texts)}


def _parts(case: Case, hidden: tuple[Path, ...]) -> dict[Path, str]:
    several = len(case.image) > 1 and not case.stacked
    parts = {file: f"channel {index}" if several else "image" for index, file in enumerate(case.image)}
    label = "corrected label" if case.corrected else "label" if case.label else "hidden label"
    return parts | {file: f"image and {label}" if file in parts else label for file in case.label or hidden}


def series_rows(offers: Sequence[Offer], cases: Sequence[Case]) -> list[Row]:
    used = {file for case in cases for file in case.image}
    return [
        {
            "file": offer.scan.files[0],
            "patient": offer.study[0],
            "study": offer.study[1],
            "modality": offer.modality,
            "number": offer.number,
            "description": offer.description,
            "slices": offer.slices,
            "labelled": "yes" if offer.labelled else "",
            "used": "yes" if offer.scan.files[0] in used else "",
        }
        for offer in offers
    ]


def label_rows(survey: Survey) -> list[Row]:
    """A class that a label lacks has a row too, with no voxels."""
    values = sorted({value for record in survey.everything if record.label for value in record.label.structures})
    findings = defaultdict(list)
    for finding in survey.findings:
        findings[finding.case, finding.value].append(finding.text)
    return [
        {
            "case": record.case.name,
            "subject": record.case.subject,
            "use": use,
            "source": "corrected" if record.case.corrected else "label",
            "class": value,
            "name": survey.class_name(value),
            **_measures(record, value),
            "drawn_share": round(record.label.part.share, 4) if record.label.part else 1,
            "stands_out": "; ".join(findings[record.case, value]),
            "file": record.case.label[0],
        }
        for use, records in survey.records.items()
        for record in records
        if record.label
        for value in values
    ]


def _measures(record: Record, value: int) -> Row:
    structure = record.label.drawn.get(value) if record.label else None
    voxels = structure.voxels if structure else 0
    row: Row = {"voxels": voxels, "ml": None, "pieces": 0, "drawn_slices": 0}
    if record.image.voxel_ml is not None:
        row["ml"] = float(f"{voxels * record.image.voxel_ml:.6g}")
    if structure is None:
        return row
    axis = structure.drawn_axis(record.image.steps)
    return row | {
        "pieces": len(structure.pieces),
        "largest_piece_share": round(structure.pieces[0] / voxels, 4),
        "drawn_slices": len(structure.slices[axis]),
        "spanned_slices": structure.span[axis],
        "slice_axis": axis,
    }
