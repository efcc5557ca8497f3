"""What is known of each scan's best mask, and volumes.csv."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..cohort.provenance import PREDICTION
from ..files import read_json, write_json
from ..inference.confidence import UNLIKE
from ..labels.regions import Regions

FORMAT = 1
ACCEPTED = "accepted"
REJECTED = "rejected"
REJECTED_FLAG = "rejected in review"
COLUMNS = [
    *("case", "subject", "class", "value", "ml", "voxels", "removed_ml"),
    *("source", "model", "confidence", "flags", "review", "mask"),
]


@dataclass
class Measurement:
    """One scan's best mask.

    Args:
        case: the scan's name.
        subject: the person; the scan's name if that is not known.
        file: the mask, within the output folder.
        source: LABEL, CORRECTED or PREDICTION.
        fingerprint: of the mask's voxels. A reviewer's mark holds only while this stays the same.
        voxels: by label value, as text.
        voxel_ml: the volume of a voxel, or None if the scan has no geometry.
        removed: the voxels that post-processing took from a prediction, by label value.
        model: the name of the model that made a prediction.
        confidence: that model's.
        reason: what lowers the confidence most.
        flags: the reasons for doubt.
        inputs: digests of what the mask was made from, by which it is known to be up to date.
        planes: the pictures for the review page.
    """

    case: str
    subject: str
    file: str
    source: str
    fingerprint: str
    voxels: dict[str, int]
    voxel_ml: float | None
    removed: dict[str, int] = field(default_factory=dict)
    model: str = ""
    confidence: float | None = None
    reason: str = ""
    flags: list[str] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    planes: list[dict[str, Any]] = field(default_factory=list)

    def millilitres(self, voxels: int) -> float | None:
        return None if self.voxel_ml is None else float(f"{voxels * self.voxel_ml:.6g}")


@dataclass
class Ledger:
    """All that `measure` has done in a folder, so that a repeat redoes only what has changed.

    Args:
        measurements: by case.
        classes: those of the model that was last used, by name.
        merged: whether that model takes every value but 0 as one class.
        regions: that model's, if its classes overlap.
    """

    measurements: dict[str, Measurement] = field(default_factory=dict)
    classes: dict[str, int] = field(default_factory=dict)
    merged: bool = False
    regions: Regions | None = None

    @classmethod
    def read(cls, file: Path) -> "Ledger":
        """A ledger that is missing, damaged or of another format costs only the time to measure again."""
        try:
            content = read_json(file)
            if content["format"] != FORMAT:
                return cls()
            measurements = {entry["case"]: Measurement(**entry) for entry in content["measurements"]}
            return cls(measurements, content["classes"], content["merged"], content.get("regions"))
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return cls()

    def write(self, file: Path) -> None:
        entries = list(map(asdict, self.measurements.values()))
        labels = {"classes": self.classes, "merged": self.merged, "regions": self.regions}
        write_json(file, {"format": FORMAT, **labels, "measurements": entries})


def most_doubtful_first(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Predictions come before a person's masks, and the least confident first.

    Scans unlike the training scans lead, as a model can be steadily wrong about them.
    """

    def place(measurement: Measurement) -> tuple[bool, bool, float, bool]:
        is_usual = not any(flag.startswith(UNLIKE) for flag in measurement.flags)
        return measurement.source != PREDICTION, is_usual, measurement.confidence or 0, not measurement.flags

    return sorted(measurements, key=place)


def volume_rows(measurement: Measurement, names: Mapping[int, str], mark: str) -> Iterator[dict[str, Any]]:
    """The scan's row for each class. `names` are by label value, and `mark` is the reviewer's, if any."""
    for value, name in names.items():
        voxels = measurement.voxels.get(str(value), 0)
        removed = measurement.removed.get(str(value))
        yield {
            "case": measurement.case,
            "subject": measurement.subject,
            "class": name,
            "value": value,
            "ml": measurement.millilitres(voxels),
            "voxels": voxels,
            "removed_ml": None if removed is None else measurement.millilitres(removed),
            "source": measurement.source,
            "model": measurement.model,
            "confidence": measurement.confidence,
            "flags": "; ".join([*measurement.flags, *([REJECTED_FLAG] if mark == REJECTED else [])]),
            "review": mark,
            "mask": measurement.file,
        }
