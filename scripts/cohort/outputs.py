"""A folder of predictions, in which nothing is overwritten but dcpseg's own unedited output."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock

from ..errors import InputError
from ..files import digest, read_csv, write_csv
from ..io import formats
from ..io.volume import Volume
from .cases import Case
from .naming import PREDICTION_RECORD

CONFIDENCE = "confidence.csv"


class OutputFolder:
    """Each file's digest is added to a hidden record in the folder before the file takes its name."""

    def __init__(self, path: Path, inputs: Sequence[Case]) -> None:
        self.path, self._record, self._inner = path, path / PREDICTION_RECORD, dict[str, OutputFolder]()
        self._ours = self._recorded()
        self._taken = {file.resolve() for case in inputs for file in (*case.image, *case.label)}

    def _recorded(self) -> set[str]:
        return set(self._record.read_text().split()) if self._record.exists() else set()

    def inner(self, name: str) -> "OutputFolder":
        """A folder in this one. It has a record of its own, so a search for scans or labels passes over it."""
        if name not in self._inner:
            self._inner[name] = OutputFolder(self.path / name, ())
            self._inner[name]._taken = self._taken
        return self._inner[name]

    def check_free(self, name: Path) -> None:
        target = self.path / name
        if target.resolve() in self._taken or (target.exists() and digest(target) not in self._ours):
            raise InputError(
                f"{target}: already exists and is not an earlier, unedited output, so it is left alone. "
                "Move it, or choose another output folder."
            )

    def write_map(self, name: Path, values: np.ndarray, like: Volume) -> Path:
        return self.write(name, lambda path: formats.write(path, values, like))

    def write(self, name: Path, writer: Callable[[Path], None]) -> Path:
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
            main = Path(scratch, formats.without_extension(target).name + formats.extension(target))
            writer(main)
            moves = {file: name.with_name(file.name) for file in Path(scratch).iterdir() if file != main}
            moves[main] = name  # a detached header goes last, after its data
            for destination in moves.values():
                self.check_free(destination)
            with self._record.open("a") as record:
                record.writelines(f"{digest(file)}\n" for file in moves)
            for file, destination in moves.items():
                self._taken.add(file.replace(self.path / destination).resolve())
        return target

    def update_table(self, name: Path, rows: list[dict[str, Any]], key: str) -> None:
        """Write `rows`, keeping the earlier ones that have another `key`. Several processes may do so at once."""
        if not rows:
            return
        with FileLock(self.path / f".{name}.lock"):
            self._ours = self._recorded()
            self.check_free(name)
            earlier = read_csv(self.path / name) if (self.path / name).exists() else []
            merged = list({row[key]: row for row in [*earlier, *rows]}.values())
            columns = list(dict.fromkeys(column for row in merged for column in row))
            self.write(name, lambda path: write_csv(path, merged, columns))
