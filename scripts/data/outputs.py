"""A folder of predictions, in which nothing is overwritten but dcpseg's own unedited output."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..errors import InputError
from . import formats
from .cases import Case
from .naming import PREDICTION_RECORD
from .volume import Volume


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class OutputFolder:
    """Each file's digest is added to a hidden record in the folder before the file takes its name."""

    def __init__(self, path: Path, inputs: Sequence[Case]) -> None:
        self.path, self._record = path, path / PREDICTION_RECORD
        self._ours = set(self._record.read_text().split()) if self._record.exists() else set()
        self._taken = {file.resolve() for case in inputs for file in (*case.image, *case.label)}

    def check_free(self, case: Case) -> None:
        self._check(self.path / case.output)

    def _check(self, target: Path) -> None:
        if target.resolve() in self._taken or (target.exists() and _digest(target) not in self._ours):
            raise InputError(
                f"{target}: already exists and is not an earlier, unedited prediction, so it is left alone. "
                "Choose another output folder."
            )

    def write(self, case: Case, label: np.ndarray, like: Volume) -> Path:
        target = self.path / case.output
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
            main = Path(scratch, formats.without_extension(target).name + formats.extension(target))
            formats.write(main, label, like)
            moves = {file: target.with_name(file.name) for file in Path(scratch).iterdir() if file != main}
            moves[main] = target  # a detached header goes last, after its data
            for destination in moves.values():
                self._check(destination)
            with self._record.open("a") as record:
                record.writelines(f"{_digest(file)}\n" for file in moves)
            for file, destination in moves.items():
                self._taken.add(file.replace(destination).resolve())
        return target
