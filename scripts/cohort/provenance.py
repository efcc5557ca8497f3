"""How a model's output is known again, so that it is never taken for a label.

A prediction carries its fingerprint in its header, and its folder keeps a hidden record. Each line of the record
is one file: the digest of its bytes and, for a label map, its fingerprint and the model's classes.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..files import digest
from ..io.volume import Volume

PREDICTION_RECORD = ".dcpseg-predictions"
DRAFTS = "drafts"  # the folder in a run
LABEL, CORRECTED, PREDICTION = "label", "corrected", "prediction"  # where a label map comes from


def record_line(file: Path, fingerprint: str = "", classes: Mapping[str, int] | None = None) -> str:
    described = [fingerprint, json.dumps(classes or {})] if fingerprint else []
    return " ".join([digest(file), *described]) + "\n"


@dataclass
class Written:
    """What dcpseg has written into some folders.

    Args:
        files: the model's classes, if they were recorded, by the digest of each file.
        fingerprints: those of the label maps, which outlast a change of format.
    """

    files: dict[str, dict[str, int]] = field(default_factory=dict)
    fingerprints: set[str] = field(default_factory=set)

    @classmethod
    def into(cls, folders: Iterable[Path]) -> Self:
        written = cls()
        for record in (folder / PREDICTION_RECORD for folder in set(folders)):
            text = record.read_text() if record.is_file() else ""
            for line in text.split("\n")[:-1]:  # another process may be in the middle of the last
                file, *described = line.split(" ", 2)
                written.files[file] = json.loads(described[1]) if described else {}
                written.fingerprints.update(described[:1])
        return written

    @classmethod
    def around(cls, files: Iterable[Path], drafts: Path | None = None) -> Self:
        """By the records in the folders above `files`, and by those anywhere in the folder `drafts`."""
        records = drafts.rglob(PREDICTION_RECORD) if drafts else ()
        return cls.into(folder for file in (*files, *records) for folder in file.parents)

    def holds(self, file: Path) -> bool:
        """Whether `file` is one of these, and unedited."""
        return bool(self.files) and file.is_file() and digest(file) in self.files

    def source(self, label: Volume, file: Path) -> str:
        """LABEL, CORRECTED or PREDICTION, for a `label` that lies on its scan's grid."""
        if not (label.mark or self.files):
            return LABEL
        fingerprint = label.fingerprint()
        # An empty map has the same fingerprint whoever made it.
        recorded = fingerprint in self.fingerprints and label.data.any()
        if fingerprint == label.mark or recorded or self.holds(file):
            return PREDICTION
        return CORRECTED if label.mark else LABEL
