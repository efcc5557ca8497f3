"""A case list as a spreadsheet: a row per scan, with image, label, subject and use columns."""

import csv
import difflib
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError, unknown

Table = list[list[str]]

_DELIMITERS = ",;\t|"  # which of them a spreadsheet writes depends on its country
_COLUMNS = {
    "image": r"(?:image|img|scan)s?(?: ?(?:path|file|file ?name|folder))?",
    "label": r"(?:label|mask|seg|segmentation)s?(?: ?(?:path|file|file ?name|folder))?",
    "subject": r"(?:subject|patient|participant)(?: ?id)?",
    "use": r"use|split|set|subset",
}
_USES = {
    "training": ("", "train", "training", "labeled", "labelled"),
    "unlabeled": ("unlabeled", "unlabelled"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing"),
    "": ("exclude", "excluded", "skip"),
}
_NOTHING = ("", "-", "–", "—", "na", "n/a", "#n/a", "nan", "none", "null")  # noqa: RUF001 (dashes)


def is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")


def read_spreadsheet(path: Path) -> dict[str, list[dict[str, Any]]]:
    """The rows as a datalist's entries, by section. Anything above the row of column names is passed over."""
    found = [(table, start) for table in _tables(path) if (start := _header_row(table)) is not None]
    if not found:
        raise InputError(f"{path}: has no column named 'image'. Name the columns image, label, subject and use.")
    if len(found) > 1 and path.suffix.lower().startswith(".xls"):
        raise InputError(f"{path}: {len(found)} of its sheets have an 'image' column. Keep the cases on one sheet.")
    table, start = max(found, key=lambda candidate: len(candidate[0][candidate[1]]))
    roles = _roles(table[start], path)
    sections = defaultdict(list)
    problems = []
    for number, row in enumerate(table[start + 1 :], start + 2):
        try:
            if any(row) and row != table[start] and not _is_comment(row):
                use, entry = _entry(row, roles)
                sections[use].append(entry)
        except InputError as error:
            problems.append(f"{path}, row {number}: {error}")
    if problems:
        raise InputError(*problems)
    return {use: entries for use, entries in sections.items() if use}


def sheets_passed_over(files: Sequence[Path], root: Path) -> Iterator[str]:
    """A problem for each case list in the folder `root` that holds scans out, as the folder's layout does not."""
    for file in (file for file in files if file.parent == root and is_spreadsheet(file) and file.is_file()):
        with suppress(InputError):
            if read_spreadsheet(file).keys() & {"validation", "test"}:
                yield f"{file} lists scans to hold out, but they would be trained on. Give that file as the data."


def _tables(path: Path) -> Iterator[Table]:
    """Each of a workbook's sheets, or a text file as split by each delimiter."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods"):
        raise InputError(f"{path}: this kind of workbook is not read. Save it as .xlsx or as CSV UTF-8.")
    try:
        if suffix.startswith(".xls"):
            import openpyxl

            for sheet in openpyxl.load_workbook(path, data_only=True):
                yield [list(map(_cell, row)) for row in sheet.iter_rows(values_only=True)]
            return
        text = path.read_text("utf-8-sig")
        for delimiter in _DELIMITERS:
            rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            yield [list(map(_cell, row)) for row in rows]
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text. Save it again as CSV UTF-8, or as .xlsx.") from error
    except Exception as error:  # a workbook can be damaged in many ways
        raise InputError(f"{path}: cannot be read as a spreadsheet ({error}). Save it again.") from error


def _cell(value: object) -> str:
    """Windows copies a path with quotation marks around it, and Excel keeps a number as text in ="007"."""
    text = "" if value is None else str(value).strip(" \t\r\n\xa0\u200b\ufeff\x1a")
    quoted = re.fullmatch(r'=?"(.*)"', text)
    return quoted[1] if quoted else text


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


def _role(name: str) -> str:
    """Numbered columns, such as image_1 and image_2, are a scan's channels or its masks."""
    words = re.sub(r" ?\d+$", "", _words(name))
    return next((role for role, pattern in _COLUMNS.items() if re.fullmatch(pattern, words)), "")


def _header_row(table: Table) -> int | None:
    """The row with the most known column names, among those with an image column. A title may be 'Images' too."""
    counts = {
        index: len(roles - {""}) for index, row in enumerate(table[:50]) if "image" in (roles := set(map(_role, row)))
    }
    return max(counts, key=counts.__getitem__, default=None)


def _roles(names: Sequence[str], path: Path) -> list[str]:
    roles = list(map(_role, names))
    for role in _COLUMNS:
        ours = [_words(name) for name, found in zip(names, roles, strict=True) if found == role]
        numbered = role in ("image", "label") and len(set(ours)) == len(ours) and all(n[-1].isdigit() for n in ours[1:])
        if len(ours) > 1 and not numbered:
            raise InputError(f"{path}: the columns {ours} could each be the {role}. Rename all but one.")
        others = [_words(name) for name, found in zip(names, roles, strict=True) if not found]
        if not ours and (near := difflib.get_close_matches(role, others, cutoff=0.75)):
            raise InputError(f"{path}: {unknown('column', near[0], [role])}")
    return roles


def _is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith("# ") and not any(row[1:])


def _entry(row: Sequence[str], roles: Sequence[str]) -> tuple[str, dict[str, Any]]:
    if any(row[len(roles) :]):
        raise InputError("has more cells than there are columns. Put quotation marks around a name with a comma.")
    cells = defaultdict(list)
    for role, cell in zip(roles, row, strict=False):
        if cell.casefold() not in _NOTHING:
            cells[role].append(cell)
    word = _words("".join(cells["use"]))
    use = next((use for use, words in _USES.items() if word in words), None)
    if use is None:
        raise InputError(f"its use is {cells['use'][0]!r}. Write train, unlabeled, validation, test or exclude.")
    if use and len(cells["image"]) < roles.count("image"):
        raise InputError("names no image. Fill it in, or delete the row.")
    return use, {"image": cells["image"], "label": cells["label"], "subject": "".join(cells["subject"])}
