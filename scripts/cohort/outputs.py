"""Output folders, in which nothing is overwritten but dcpseg's own unedited output."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock

from ..errors import InputError
from ..files import read_csv, write_csv
from ..io import formats
from ..io.formats import nrrd
from ..io.volume import Volume
from ..labels.regions import Regions
from ..labels.scheme import LabelScheme
from . import memory
from .cases import Case
from .provenance import PREDICTION_RECORD, Written, name_line, record_line

CONFIDENCE = "confidence.csv"


def left_alone(file: Path) -> InputError:
    return InputError(
        f"{file}: already exists and is not an earlier, unedited output, so it is left alone. "
        "Move it, or choose another output folder."
    )


def check_table_is_ours(file: Path, columns: Sequence[str], least: int) -> None:
    """Refuse to replace a table unless its header is `columns`, or the first `least` or more of them."""
    if file.exists():
        with file.open("rb") as stream:
            header = stream.readline().decode(errors="replace").strip().split(",")
        if len(header) < least or header != list(columns[: len(header)]):
            raise left_alone(file)


class OutputFolder:
    """A folder of predictions. Each file is added to a hidden record before it takes its name.

    Args:
        path: the folder, which need not exist yet.
        inputs: cases whose files must not be written over.
        classes: the model's label values by name, so that `evaluate` can match them by name.
        regions: the model's regions, if its classes overlap.
    """

    def __init__(
        self,
        path: Path,
        inputs: Sequence[Case],
        classes: Mapping[str, int] | None = None,
        regions: Regions | None = None,
    ) -> None:
        self.path = path
        self.labels = LabelScheme(classes or {}, regions=regions)
        self._inner: dict[str, OutputFolder] = {}
        self._ours = Written()
        self._taken = {os.path.realpath(file) for case in inputs for file in (*case.image, *case.label)}

    def inner(self, name: str) -> "OutputFolder":
        """A folder in this one. It has a record of its own, so a search for scans or labels passes over it."""
        if name not in self._inner:
            self._inner[name] = OutputFolder(self.path / name, ())
            self._inner[name]._taken = self._taken
        return self._inner[name]

    def check_free(self, name: Path) -> None:
        target = self.path / name
        if os.path.realpath(target) in self._taken:
            raise left_alone(target)
        if target.exists() and not self._ours.holds(target):
            self._ours = Written.into([self.path])  # another process may have written it since the last look
            if not self._ours.holds(target):
                raise left_alone(target)

    def write_map(self, name: Path, values: np.ndarray, like: Volume) -> Path:
        """Write a map on the grid of `like`. A label map, which is one of unsigned type, is marked as a model's."""
        if values.dtype.kind != "u":
            return self.write(name, lambda path: formats.write(path, values, replace(like, mark="")))
        mark = Volume(values[None], like.affine).fingerprint()
        like = replace(like, mark=mark, overlaps={})
        return self.write_prediction(name, values, like, lambda path: formats.write(path, values, like))

    def write_draft(self, name: Path, label: np.ndarray, like: Volume, segments: nrrd.Segments) -> Path:
        """Write a model's label map as a segmentation to correct in 3D Slicer."""
        return self.write_prediction(name, label, like, lambda path: nrrd.write(path, label, like, segments))

    def write_prediction(self, name: Path, label: np.ndarray, like: Volume, writer: Callable[[Path], None]) -> Path:
        """Write a model's label map in any format, so that it is known again."""
        predicted = Volume(label[None], like.affine, overlaps=like.overlaps)
        memory.note_prediction(predicted)
        return self.write(name, writer, predicted.fingerprint())

    def write(self, name: Path, writer: Callable[[Path], None], fingerprint: str = "") -> Path:
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
            main = Path(scratch, formats.without_extension(target).name + formats.extension(target))
            writer(main)
            moves = {file: name.with_name(file.name) for file in Path(scratch).iterdir() if file != main}
            moves[main] = name  # a detached header goes last, after its data
            for destination in moves.values():
                self.check_free(destination)
            lines = [record_line(file, fingerprint, self.labels) for file in moves]
            self._record("".join(lines) + (name_line(name) if fingerprint else ""))
            for file, destination in moves.items():
                self._taken.add(os.path.realpath(file.replace(self.path / destination)))
        return target

    def _record(self, lines: str) -> None:
        with FileLock(self.path / f"{PREDICTION_RECORD}.lock"), (self.path / PREDICTION_RECORD).open("a+b") as record:
            record.seek(max(record.tell() - 1, 0))
            is_cut = record.read(1) not in (b"", b"\n")  # by a full disk
            record.write(b"\n" * is_cut + lines.encode())

    def update_table(self, name: Path, rows: list[dict[str, Any]], key: str) -> None:
        """Write `rows`, keeping the earlier ones that have another `key`. Several processes may do so at once."""
        if not rows:
            return
        with FileLock(self.path / f".{name}.lock"):
            self.check_free(name)
            earlier = read_csv(self.path / name) if (self.path / name).exists() else []
            merged = list({row[key]: row for row in [*earlier, *rows]}.values())
            columns = list(dict.fromkeys(column for row in merged for column in row))
            self.write(name, lambda path: write_csv(path, merged, columns))
