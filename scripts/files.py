"""Writing files so that a kill leaves the old content or the new, never a part."""

import csv
import errno
import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from filelock import FileLock, Timeout

from .errors import InputError

_FORMULA = re.compile(r"'*[-=+@\t\r]")


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename:
            raise
        # A failed write names no file, and NumPy gives no number for one that was cut short.
        raise OSError(error.errno or errno.ENOSPC, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, task: str) -> Iterator[None]:
    """Hold `folder` for this process alone, which may then clear away what a killed one has left."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"{folder}: another process is {task} in this folder.") from error
    with lock:
        _remove_partial_files(folder)
        yield


def _remove_partial_files(folder: Path) -> None:
    """Remove what `atomic` has left in a folder's tree when its process was killed."""
    for file in folder.rglob(f".{'[0-9a-f]' * 32}.partial"):
        file.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, default=str) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: list[str]) -> None:
    """Text that a spreadsheet would run as a formula is written after an apostrophe."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str | Path) and _FORMULA.match(str(value)) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, line) for line in [columns, *(map(row.get, columns) for row in rows)])
    write_text(path, text.getvalue())


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows of a file from `write_csv`, with their text as it was given."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        columns, *lines = ([c.removeprefix("'") if _FORMULA.match(c) else c for c in line] for line in csv.reader(file))
    return [dict(zip(columns, line, strict=False)) for line in lines]
