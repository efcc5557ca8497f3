"""A surveyed cohort in a few lines."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..io.names import printable
from ..io.volume import describe
from ..tables import text_table
from .folders import DESCRIBES
from .listing import COMPANION
from .records import Survey
from .studies import MOST_KINDS

MOST_NAMED = 8  # files or findings of one kind on the terminal. The tables of `check` have them all.


def _range(sizes: list[np.ndarray]) -> str:
    if not sizes:
        return "not stored"
    low, high = describe(np.min(sizes, 0)), describe(np.max(sizes, 0))
    return low if low == high else f"{low} to {high}"


def cohort_table(survey: Survey) -> list[list[str]]:
    rows = [["", "scans", "subjects", "channels", "size (voxels)", "spacing (mm)", "foreground"]]
    for use, records in survey.records.items():
        if images := [record.image for record in records]:
            shares = [sum(s.voxels for s in r.label.drawn.values()) / r.image.shape.prod() for r in records if r.label]
            rows.append(
                [
                    use,
                    str(len(images)),
                    str(len({record.identities[-1] for record in records})),
                    "/".join(sorted({str(image.channels) for image in images})),
                    _range([image.shape for image in images]),
                    _range([image.spacing for image in images if image.spacing is not None]),
                    f"{np.mean(shares):.2%}" if shares else "",
                ]
            )
    return rows


def describe_passed_over(passed_over: Mapping[Path, str]) -> list[str]:
    """A line for each reason, with the first of its files."""
    by_reason = defaultdict(list)
    for file, reason in sorted(passed_over.items()):
        if reason not in (COMPANION, DESCRIBES):
            by_reason[reason].append(file)
    lines = []
    for reason, files in by_reason.items():
        more = f" and {len(files) - MOST_NAMED} more" if len(files) > MOST_NAMED else ""
        names = ", ".join(_short_names(files[:MOST_NAMED]))
        lines.append(printable(f"Passed over ({reason}): {names}{more}"))
    return lines


def _short_names(files: Sequence[Path]) -> list[str]:
    """Each file after its folder, and after as many more as tell it from the others."""
    depth = 2
    while len({file.parts[-depth:] for file in files}) < len(files):
        depth += 1
    return [Path(*file.parts[-depth:]).as_posix() for file in files]


def describe_series(rows: Sequence[Mapping[str, Any]]) -> str:
    """The rows of `series_rows`, counted by modality and description."""
    kinds = defaultdict(list)
    for row in rows:
        kinds[row["modality"], row["description"]].append(row)
    table = [["modality", "description", "series", "labelled", "used"]]
    for kind, alike in sorted(kinds.items(), key=lambda item: -len(item[1]))[:MOST_KINDS]:
        table.append([*kind, str(len(alike)), *(str(sum(bool(row[key]) for row in alike)) for key in table[0][3:])])
    more = f"\n  and {len(kinds) - MOST_KINDS} more descriptions" if len(kinds) > MOST_KINDS else ""
    return printable(f"Series\n{text_table(table)}{more}")


def describe_cohort(survey: Survey) -> str:
    notes = [*survey.notes, *describe_passed_over(survey.cohort.passed_over)]
    if corrected := sum(record.case.corrected for record in survey.everything):
        notes.append(f"{corrected} labels are corrected drafts. Those that are held out are scored apart.")
    if survey.cohort.hidden:
        notes.append(f"The labels of {len(survey.cohort.hidden)} unlabelled scans are hidden.")
    if len(survey.cohort.labeled) == 1:
        notes.append("There is only one labelled scan, so copy-paste mixes crops of that scan. More labels will help.")
    if not survey.cohort.unlabeled and all(record.is_whole for record in survey.records["labeled"]):
        notes.append("There are no unlabelled scans, so training is supervised, on the labels alone.")
    odd = [finding for finding in survey.findings if not finding.remedy]
    lines = ["Cohort", text_table(cohort_table(survey)), *(f"  Note: {note}" for note in notes)]
    lines += [f"  Look at {finding}" for finding in odd[:MOST_NAMED]]
    if len(odd) > MOST_NAMED:
        lines.append(f"  {len(odd) - MOST_NAMED} more stand out in the tables that `dcpseg check` writes.")
    return printable("\n".join(lines))
