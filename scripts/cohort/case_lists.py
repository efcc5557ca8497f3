"""Splits as text files that name one case a line."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..files import read_json
from ..io import formats
from .cases import Case, Cohort
from .naming import fold, words

_KINDS = {
    "train_lab": r"train(?:ing)? lab(?:ell?ed)?",
    "train_unlab": r"train(?:ing)? unlab(?:ell?ed)?",
    "train": r"train(?:ing)?",
    "val": r"val|valid|validation",
    "test": r"test(?:ing)?|hold ?out|held ?out",
}
_SECTIONS = {
    "train_lab": "training",
    "train_unlab": "unlabeled",
    "train": "training",
    "val": "validation",
    "test": "test",
}
_TEXT, _TABLE = (".txt", ".list", ".lst"), (".csv", ".tsv")


def _kind(file: Path) -> str:
    """Which list a file is by its name, such as "test" for Test_cases.TXT; or an empty string."""
    name = re.sub(r" ?(?:list|set|cases|ids|files|split)$", "", words(file.stem))
    kind = next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, name)), "")
    return kind if kind and (file.suffix.lower() in _TEXT + _TABLE or _names_in_json(file)) else ""


def _names_in_json(file: Path) -> list[str]:
    """Empty unless the file is a JSON list of names or numbers."""
    with suppress(OSError, ValueError):
        content = read_json(file) if file.suffix.lower() == ".json" else None
        if isinstance(content, list) and all(isinstance(entry, str | int) for entry in content):
            return list(map(str, content))
    return []


def find_lists(folder: Path) -> dict[Path, str]:
    """The kind of each list. A train.csv often holds measurements and no split, so a table can only hold cases out."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    lists = {file: kind for file in files if (kind := _kind(file)) and file.is_file()}
    lists = {file: kind for file, kind in lists.items() if file.suffix.lower() not in _TABLE or kind in ("val", "test")}
    return {file: kind for file, kind in lists.items() if kind != "train" or "train_lab" not in lists.values()}


class _Index:
    """Finds the cases that a line names: by their file, by a folder above it, or by their number."""

    def __init__(self, cases: Sequence[Case], root: Path) -> None:
        self.by_name, self.by_number = defaultdict(list), defaultdict(list)
        for case in cases:
            for part in {*map(fold, formats.without_extension(case.path).relative_to(root).parts)}:
                self.by_name[part].append(case)
                self.by_number[part.rpartition("_")[2]].append(case)

    def named_by(self, line: str) -> set[Case]:
        parts = [fold(part) for part in formats.without_extension(Path("_", line)).parts[1:]]
        matches = [self.by_name.get(part) or self.by_number.get(part, []) for part in parts]
        return next((set(match) for match in sorted(matches, key=len) if match), set())

    def lines(self, file: Path) -> list[str]:
        """Of a table: its first column, without any heading."""
        try:
            lines = [
                line.replace("\\", "/") for line in _names_in_json(file) or file.read_text("utf-8-sig").splitlines()
            ]
        except UnicodeError as error:
            raise InputError(f"{file}: is not UTF-8 text. Save it again as UTF-8.") from error
        if file.suffix.lower() in _TABLE:
            lines = [re.split(r"[,;\t]", line)[0].strip('"') for line in lines]
            lines = lines if lines and self.named_by(lines[0]) else lines[1:]
        return list(dict.fromkeys(filter(None, map(str.strip, lines))))


def split_by_lists(
    by_folder: dict[str, list[Case]], lists: dict[Path, str], root: Path, cohort: Cohort
) -> dict[str, list[Case]]:
    """Without a training list, the cases on no list keep the use that `by_folder` gives them."""
    cases = [case for group in by_folder.values() for case in group]
    index = _Index(cases, root)
    sections: dict[str, list[Case]] = defaultdict(list)
    for file, kind in lists.items():
        for line in index.lines(file):
            found = index.named_by(line)
            if len(found) == 1:
                sections[_SECTIONS[kind]] += found
            else:
                cohort.problems.append(f"{file}: {line!r} names {len(found)} of the scans in {root}, not one.")
    unlisted = set(cases).difference(*sections.values())
    if {"train", "train_lab"} & set(lists.values()):
        left_out = [file for case in cases if case in unlisted for file in (*case.image, *case.label)]
        cohort.pass_over(left_out, "on no case list")
    else:
        for use, group in by_folder.items():
            sections[use] += [case for case in group if case in unlisted]
    return {use: list(dict.fromkeys(group)) for use, group in sections.items()}


def lists_elsewhere(files: Sequence[Path], training: Sequence[Case], root: Path) -> Iterator[str]:
    """A problem for each list in a subfolder that would hold out scans which are about to be trained on."""
    lists = [file for file in files if _kind(file) in ("val", "test") and file.is_file()]
    index = _Index(training if lists else [], root)
    for file in lists:
        if any(map(index.named_by, index.lines(file))):
            yield f"{file} lists scans to hold out, but they would be trained on. Give --splits_dir {file.parent}."
