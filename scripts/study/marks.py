"""The reviewer's marks, which review.html saves as marks.csv."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..files import read_csv, write_csv
from .measurements import ACCEPTED, REJECTED, Measurement

MARKS = "marks.csv"
_COLUMNS = ["case", "mark", "mask"]


def read_marks(folder: Path, given: Path | None) -> dict[str, dict[str, str]]:
    """By case, from the folder's own files and then from `given`, which is also copied into the folder.

    A browser numbers a second download, as in "marks (1).csv", so all such files are read, the newest last.
    """
    files = sorted(folder.glob("marks*.csv"), key=lambda file: file.stat().st_mtime_ns)
    marks = {row["case"]: row for file in [*files, *filter(None, [given])] for row in _rows(file)}
    if given:
        write_csv(folder / MARKS, marks.values(), _COLUMNS)
    return marks


def _rows(file: Path) -> Sequence[dict[str, str]]:
    try:
        rows = [row for row in read_csv(file) if row]
    except (OSError, ValueError) as error:
        raise InputError(f"{file}: cannot be read as marks ({error}). Save them again from review.html.") from error
    for row in rows:
        if not row.keys() >= set(_COLUMNS) or row["mark"] not in (ACCEPTED, REJECTED, ""):
            raise InputError(
                f"{file}: expected the columns {', '.join(_COLUMNS)}, with each mark {ACCEPTED}, {REJECTED} or empty. "
                "Save the marks again from review.html."
            )
    return rows


def mask_id(measurement: Measurement) -> str:
    """It begins with a letter, so that a spreadsheet does not take it for a number."""
    return f"m{measurement.fingerprint}"


def mark_of(measurement: Measurement, marks: dict[str, dict[str, str]]) -> str:
    """A mark is for the mask that was looked at, and lapses when the mask changes."""
    row = marks.get(measurement.case)
    return row["mark"] if row and row["mask"] == mask_id(measurement) else ""
