"""How a model's output is known again, so that it is never taken for a label.

A prediction carries its fingerprint in its header, and its folder keeps a hidden record. A line of the record has
the digest of a file's bytes and, for a label map, its fingerprint and the model's classes and any regions.
A line that starts with
"name" has a label map's name, by which a corrected one is known even if its editor has dropped the fingerprint.
A label map that was converted, and so has neither, is known by `memory`.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from ..files import digest
from ..io import formats
from ..io.volume import Volume
from ..labels.scheme import LabelScheme
from . import memory
from .cases import Case
from .naming import is_named_as_output

PREDICTION_RECORD = ".dcpseg-predictions"
DRAFTS = "drafts"  # the folder in a run
LABEL, CORRECTED, PREDICTION = "label", "corrected", "prediction"  # where a label map comes from


def record_line(file: Path, fingerprint: str, labels: LabelScheme) -> str:
    meaning = [labels.classes, labels.regions] if labels.regions else labels.classes
    described = [fingerprint, json.dumps(meaning)] if fingerprint else []
    return " ".join([digest(file), *described]) + "\n"


def name_line(name: Path) -> str:
    return f"name {quote(os.fsencode(_stem(name)))}\n"


def _stem(file: Path) -> Path:
    plain = formats.without_extension(file)
    return plain.with_name(plain.name.removesuffix(".seg"))


@dataclass
class Written:
    """What dcpseg has written into some folders.

    Args:
        files: the model's classes, if they were recorded, by the digest of each file.
        fingerprints: those of the label maps, which outlast a change of format.
        stems: where the label maps were written, without their extensions.
        drafts: the folder of an earlier run's drafts.
        regions: the model's regions, if it has any, by the digest of each file.
    """

    files: dict[str, dict[str, int]] = field(default_factory=dict)
    fingerprints: set[str] = field(default_factory=set)
    stems: set[Path] = field(default_factory=set)
    drafts: Path | None = None
    regions: dict[str, dict[str, list[int]]] = field(default_factory=dict)

    @classmethod
    def into(cls, folders: Iterable[Path]) -> Self:
        written = cls()
        for record in (folder / PREDICTION_RECORD for folder in set(folders)):
            text = record.read_text() if record.is_file() else ""
            for line in text.split("\n")[:-1]:  # another process may be in the middle of the last
                first, *rest = line.split(" ", 2)
                with suppress(IndexError, ValueError):  # a full disk can leave half a line
                    if first == "name":
                        written.stems.add(record.parent / os.fsdecode(unquote_to_bytes(rest[0])))
                    else:
                        meaning = json.loads(rest[1]) if rest else {}
                        if isinstance(meaning, list):
                            meaning, written.regions[first] = meaning
                        written.files[first] = meaning
                        written.fingerprints.update(rest[:1])
        return written

    @classmethod
    def around(cls, files: Iterable[Path], drafts: Path | None = None) -> Self:
        """By the records in the folders above `files`, and by those anywhere in the folder `drafts`."""
        records = drafts.rglob(PREDICTION_RECORD) if drafts else ()
        written = cls.into(folder for file in (*files, *records) for folder in file.parents)
        written.drafts = drafts
        return written

    def holds(self, file: Path) -> bool:
        """Whether `file` is one of these, and unedited."""
        return bool(self.files) and file.is_file() and digest(file) in self.files

    def source(self, label: Volume, case: Case) -> str:
        """LABEL, CORRECTED or PREDICTION, for the case's `label` as stored, on its scan's grid."""
        if case.corrected:
            return CORRECTED
        if is_named_as_output(case.label[0]):
            return PREDICTION
        if label.mark or self.files:
            fingerprint = label.fingerprint()
            # An empty map has the same fingerprint whoever made it.
            recorded = fingerprint in self.fingerprints and label.data.any()
            if fingerprint == label.mark or recorded or self.holds(case.label[0]):
                return PREDICTION
        if memory.was_predicted(label, case.label):
            return PREDICTION
        return CORRECTED if label.mark or self._had_draft(case) else LABEL

    def _had_draft(self, case: Case) -> bool:
        file = case.label[0]
        if self.drafts and (self.drafts / f"{formats.without_extension(case.output)}.seg.nrrd").exists():
            return True
        from_monai_label = file.parent.name == "final" and (file.parent.with_name("original") / file.name).exists()
        return from_monai_label or _stem(file) in self.stems or memory.had_draft(case.image[0], file)
