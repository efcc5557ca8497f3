"""Which class names may leave the hospital. 3D Slicer names an imported segment after its file, and so its patient."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from ..cohort.cases import Case, Cohort
from ..cohort.choices import structures_held
from ..cohort.naming import words
from ..cohort.segments import has_name, private_names
from ..io import formats

_SEGMENTED_PROPERTY_TYPES = "cid7151"  # DICOM's list of what segments are of
# Words that users write, and that list lacks.
_USUAL_WORDS = """tumor tumour core whole enhancing oedema necrotic metastasis met glioma stroke infarct wmh gtv ctv ptv
itv oar myocardium myo lv rv la ra brainstem foreground target roi lt rt"""
_ALSO_NAMES = {"white", "gray", "grey", "mark", "willis"}  # anatomy only together with another word


@cache
def _anatomy() -> set[str]:
    from pydicom.sr.codedict import codes  # it takes a second to load

    meanings = (code.meaning for code in getattr(codes, _SEGMENTED_PROPERTY_TYPES).concepts.values())
    return _letters(" ".join([*meanings, _USUAL_WORDS]))


def _letters(text: str) -> set[str]:
    """The words of two letters or more."""
    return set(re.findall(r"[^\W\d]{2,}", words(text)))


def _is_anatomy(name: str) -> bool:
    return _letters(name) <= _anatomy() and not _letters(name) <= _ALSO_NAMES


def _holders(labelled: Sequence[Case]) -> dict[str, set[str]]:
    """The people whose labels have each name."""
    held = structures_held(labelled)
    people = defaultdict(set)
    for case in labelled:
        for name in [*(part.name for part in held.get(case, ())), *formats.segment_names(case.label[0]).values()]:
            people[words(name)].add(case.subject or str(case.path))
    return people


def doubtful_names(classes: Mapping[str, int], cohort: Cohort) -> list[str]:
    """The names that tell one of the cohort's files or patients, or that may tell a person who is named nowhere else.

    A name from a label file is a structure's if it is made of anatomical words, or if most people's labels have it.
    """
    cases = [case for group in cohort.groups().values() for case in group]
    labelled = [case for case in cases if case.label]
    names = {value: name for name, value in classes.items() if has_name(name)}
    private = private_names(dict.fromkeys(labelled, names), cases)
    holders = _holders(labelled)
    people = len({case.subject or str(case.path) for case in labelled})
    typed = {words(entry.partition("=")[0]) for entry in cohort.reading.get("structures", ()) if "=" in entry}
    from_files = {*holders, *map(words, cohort.reading.get("segments", ()))} - typed
    rare = {name for name in from_files if len(holders[name]) < max(2, people / 2)}
    return [
        name for name in names.values() if words(name) in private or (words(name) in rare and not _is_anatomy(name))
    ]
