"""The papers' splits: text files that name one case a line."""

from collections import defaultdict
from pathlib import Path

from ..errors import InputError
from ..io import formats
from .cases import Case, Cohort
from .naming import fold

_LISTS = {"train_lab": "training", "train_unlab": "unlabeled", "train": "training", "val": "validation", "test": "test"}


def find_lists(folder: Path) -> dict[str, Path]:
    files = [folder / f"{stem}{suffix}" for stem in _LISTS for suffix in (".txt", ".list")]
    lists = {file.stem: file for file in files if file.is_file()}
    if "train_lab" in lists:
        lists.pop("train", None)
    return lists


def split_by_lists(
    by_folder: dict[str, list[Case]], lists: dict[str, Path], root: Path, cohort: Cohort
) -> dict[str, list[Case]]:
    """A line of a list names a case by its file, by a folder above it, or by its number.

    Without a training list, the cases on no list keep the use that `by_folder` gives them.
    """
    cases = [case for group in by_folder.values() for case in group]
    by_name, by_number = defaultdict(list), defaultdict(list)
    for case in cases:
        for part in {*map(fold, formats.without_extension(case.path).relative_to(root).parts)}:
            by_name[part].append(case)
            by_number[part.rpartition("_")[2]].append(case)
    sections: dict[str, list[Case]] = defaultdict(list)
    for stem, file in lists.items():
        try:
            lines = file.read_text("utf-8-sig").replace("\\", "/").splitlines()
        except UnicodeError as error:
            raise InputError(f"{file}: is not UTF-8 text. Save it again as UTF-8.") from error
        for line in dict.fromkeys(filter(None, map(str.strip, lines))):
            parts = [fold(part) for part in formats.without_extension(Path("_", line)).parts[1:]]
            matches = [by_name.get(part) or by_number.get(part, []) for part in parts]
            found = next((set(match) for match in sorted(matches, key=len) if match), set())
            if len(found) == 1:
                sections[_LISTS[stem]] += found
            else:
                cohort.problems.append(f"{file}: {line!r} names {len(found)} of the scans in {root}, not one.")
    unlisted = set(cases).difference(*sections.values())
    if not {"train", "train_lab"} & lists.keys():
        for use, group in by_folder.items():
            sections[use] += [case for case in group if case in unlisted]
    elif unlisted:
        cohort.notes.append(f"{len(unlisted)} scans are on no case list, and are left out.")
    return sections
