"""One value for each segment's name. 3D Slicer numbers segments in the order they were made, so files disagree."""

import difflib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..io import formats
from ..labels.scheme import means_undrawn
from .cases import Case
from .naming import is_named_as_label, words

_NO_NAME = re.compile(r"(?:(?:segment|label|class) ?)?\d*(?: \d+)?")  # what programs call a new segment
_FILE_OR_PERSON = re.compile(r".*(?:\.nii|\.nrrd|\.mh[ad]|\.dcm|\^|\d{6}).*", re.IGNORECASE)
_UID = re.compile(r"(?:\d+\.){3}\d")
SHORTEST_NAME = 3  # letters or digits: a shorter case name, such as 1, may be in a structure's name by chance
SPELLING = 0.85  # how alike two names must be to pass for spellings of one


@dataclass
class SegmentTable:
    values: dict[str, int] = field(default_factory=dict)  # by name, as first spelt
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _File:
    case: Case
    segments: dict[str, int]  # stored values, by the words of their names


def has_name(segment: str) -> bool:
    """False for names such as Segment_2 and class 2, which say no more than the value."""
    return not _NO_NAME.fullmatch(words(segment))


def names_a_person(name: str, subjects: Iterable[str]) -> bool:
    """Whether it holds one of the subjects, or looks like a file, a person's name in DICOM, a date or a UID."""
    if _UID.search(name) or _FILE_OR_PERSON.fullmatch(name):
        return True
    known = (re.escape(subject) for subject in map(words, subjects) if len(subject) >= SHORTEST_NAME)
    return any(re.search(rf"\b{subject}\b", words(name)) for subject in known)


def match_segments(cases: Sequence[Case], known: Mapping[str, int], chosen: bool = False) -> SegmentTable:
    """A value for each structure that the labels of `cases` name.

    A name in `known` takes its value from there, and any other the value that most files give it. With `chosen`,
    `known` is the user's own list, and settles names that would otherwise be in doubt.
    """
    stored = {case: _class_segments(case) for case in cases if case.label and not case.has_structures}
    spellings = {words(name): name for names in reversed(stored.values()) for name in names.values()}
    given = {words(name): value for name, value in known.items() if has_name(name)}
    if not given.keys() & spellings.keys():  # then `known` only renames values
        given = {}
    spellings |= {words(name): name for name in known}
    files = [_File(case, {words(name): value for value, name in names.items()}) for case, names in stored.items()]
    private = private_names(stored, cases) - given.keys()
    table = SegmentTable()
    if private:
        table.notes.append(f"{len(private)} segment names are those of files or patients, and are not used.")
    files = _without(files, private | {name for name in spellings if not has_name(name)})
    for first, second in list(_rival_names(files)):
        rivals = {first, second} - given.keys()
        if chosen and len(rivals) == 2:
            files = _without(files, rivals)
        elif rivals:
            table.problems.append(_rivalry(files, first, second))
    values = _choose_values(files, given)
    table.values = {spellings[name]: value for name, value in values.items()}
    table.problems += _unnamed_in_doubt(files, given, values)
    return table


def _class_segments(case: Case) -> dict[int, str]:
    names = formats.segment_names(case.label[0])
    return {value: name for value, name in names.items() if value != case.ignore and not means_undrawn(name)}


def _without(files: Sequence[_File], names: set[str]) -> list[_File]:
    return [_File(file.case, {n: value for n, value in file.segments.items() if n not in names}) for file in files]


def private_names(stored: Mapping[Case, Mapping[int, str]], cases: Sequence[Case]) -> set[str]:
    """The names that tell a file or a patient, and no structure. Slicer names an imported segment after its file."""
    if not any(stored.values()):
        return set()

    def parts(path: Path) -> set[str]:
        return {words(part) for part in formats.without_extension(path).parts[-3:]}

    own = {case: parts(case.path) | {words(case.subject)} for case in cases}
    for case in (case for case in stored if not case.masks):  # a mask is named after its structure
        own[case].add(words(formats.without_extension(case.label[0]).name))
    owners: dict[str, set[str]] = defaultdict(set)
    for case, texts in own.items():
        for text in texts:
            owners[text].add(case.subject or str(case.path))
    uses = Counter(words(name) for names in stored.values() for name in set(names.values()))

    def is_private(name: str, case: Case) -> bool:
        text = words(name)
        personal = [part for part in own[case] if part and len(owners[part]) == 1]
        if _FILE_OR_PERSON.fullmatch(name) or (uses[text] == 1 and is_named_as_label(name) and len(stored) > 1):
            return True
        if any(part == text or (len(part) >= SHORTEST_NAME and f" {part} " in f" {text} ") for part in personal):
            return True
        if not any(f" {text} " in f" {part} " for part in personal):
            return False
        return len({owner for part in owners if f" {text} " in f" {part} " for owner in owners[part]}) == 1

    return {words(name) for case, names in stored.items() for name in names.values() if is_private(name, case)}


def _rival_names(files: Sequence[_File]) -> Iterator[tuple[str, str]]:
    """Pairs of names that may mean one structure: no file has both, and they share a value or are spelt alike."""
    holders, values = defaultdict(set), defaultdict(set)
    for index, file in enumerate(files):
        for name, value in file.segments.items():
            holders[name].add(index)
            values[name].add(value)
    for first, second in itertools.combinations(holders, 2):
        if not holders[first] & holders[second] and (values[first] & values[second] or _spelt_alike(first, second)):
            yield first, second


def _spelt_alike(first: str, second: str) -> bool:
    """Like tumor and tumour, but not like rib 1 and rib 2."""
    differing = set(first.split()) ^ set(second.split())
    if any(len(word) < SHORTEST_NAME or re.search(r"\d|left|right", word) for word in differing):
        return False
    return not differing or difflib.SequenceMatcher(None, first, second).ratio() >= SPELLING


def _rivalry(files: Sequence[_File], *names: str) -> str:
    first, second = (next(file.case.label[0] for file in files if name in file.segments) for name in names)
    return (
        f"segment {names[0]!r} in {first} and segment {names[1]!r} in {second} may be one structure, as no file has "
        "both. If they are, give them one name. If not, list both in --classes."
    )


def _choose_values(files: Sequence[_File], given: Mapping[str, int]) -> dict[str, int]:
    votes = Counter(pair for file in files for pair in file.segments.items())
    names = list(dict.fromkeys(name for name, _ in votes))
    values: dict[str, int] = {}
    for name, value in [*given.items(), *(pair for pair, _ in votes.most_common())]:
        if name not in values and value not in values.values():
            values[name] = value
    for name in (name for name in names if name not in values):
        values[name] = max([*values.values(), *(value for _, value in votes)]) + 1
    return {name: values[name] for name in names}


def _unnamed_in_doubt(files: Sequence[_File], given: Mapping[str, int], values: Mapping[str, int]) -> list[str]:
    """A label without names follows the numbering of those with names, so these must agree or be declared."""
    unnamed = [file for file in files if not file.segments]
    for file in files if unnamed and not given else ():
        for name, value in file.segments.items():
            if value != values[name]:
                return [
                    f"segment {name!r} is {value} in {file.case.label[0]}, but {values[name]} in other files, so the "
                    f"values of {unnamed[0].case.label[0]}, which has no names, are unclear. Give them in --classes."
                ]
    return []
