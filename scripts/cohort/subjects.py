"""Whose scan it is. The check of leaks, the folds and the suggestions all go by this."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from ..io import formats
from ..io.names import printable
from .cases import Case
from .naming import fold, names_a_part

SUBJECT = "subject "  # begins the identity of a person, and not that of a scan

_GAP = r"[-_. /]"
_PERSON = re.compile(
    r"(?<![a-z])(?:sub-[a-z\d]+|tcga[-_]\w\w[-_][a-z\d]{4}|(?:subject|subj|sub|patient|pat|pt|participant)[-_ ]?\d+)"
)
_VISIT = re.compile(
    rf"(.+?){_GAP}(?:(?:ses|session|visit|timepoint|tp)[-_ ]?\d+|ses-[a-z\d]+|baseline|follow[-_ ]?up\d*)(?:{_GAP}.*)?"
)
# These words mean a visit only after a case's number: heart_frame01 may be anyone's.
_NUMBERED_VISIT = re.compile(
    rf"(.*?\d){_GAP}(?:(?:frame|day|week|month|year|run|scan|study|exam|fu|v)[-_ ]?\d+|(?:pre|post)(?:op)?|rescan|ed|es"
    rf"|left|right|(?:19|20)\d\d-?[01]\d-?[0-3]\d)(?:{_GAP}.*)?"
)


def subject_key(subject: str) -> str:
    """Equal for Patient_01 and patient1."""
    return "-".join(word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", fold(subject))) or subject


def subject_in_name(path: Path) -> str:
    """The person that a scan's path names, such as sub-01, or P7 in P7_visit2. `path` starts within the data set."""
    text = "/".join(fold(part) for part in formats.without_extension(path).parts if not names_a_part(part))
    if people := _PERSON.findall(text):
        return printable(people[-1])
    visit = _VISIT.fullmatch(text) or _NUMBERED_VISIT.fullmatch(text)
    return printable(visit[1]) if visit else ""


def with_subjects(cases: Sequence[Case]) -> list[Case]:
    """The cases, each with its subject: as given, or else by its name and by DICOM's patient.

    Scans that share either a name's person or a patient are one subject's.
    """
    if not cases:
        return []
    root = os.path.commonpath([case.path.parent for case in cases])
    clues = [
        [case.subject]
        if case.subject
        else [subject_in_name(case.path.relative_to(root)), formats.patient(case.image[0])]
        for case in cases
    ]
    clues = [list(filter(None, found)) for found in clues]
    people = DisjointSet(subject_key(clue) for found in clues for clue in found)
    for found in filter(None, clues):
        people.merge(subject_key(found[0]), subject_key(found[-1]))
    names: dict[str, str] = {}
    return [
        replace(case, subject=names.setdefault(people[subject_key(found[0])], found[0])) if found else case
        for case, found in zip(cases, clues, strict=True)
    ]
