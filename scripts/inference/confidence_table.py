"""A scan's row in confidence.csv."""

from pathlib import Path
from typing import Any

from ..cohort.cases import Case
from ..model.run import RunFolder
from ..scoring.removed import amount, removed_column
from .segment import Segmentation, Segmenter

NOTABLE_LOSS = 0.05  # of what is kept of a class: a removal this large may be a finding, and is more than specks


def model_name(segmenter: Segmenter) -> str:
    return " + ".join(RunFolder(Path(model.folder)).model_name() for model in segmenter.models)


def confidence_row(segmenter: Segmenter, case: Case, result: Segmentation) -> dict[str, Any]:
    confidence, flags, _ = segmenter.judge(result)
    if any(RunFolder(Path(model.folder)).was_stopped for model in segmenter.models):
        flags.append("by an unfinished model")
    scan = result.prepared.scan
    kept = {}
    removed = {}
    for name, voxels, lost in zip(segmenter.classes, result.voxels.tolist(), result.removed.tolist(), strict=True):
        lost_ml = scan.millilitres(lost)
        kept |= {f"{name} (ml)": scan.millilitres(voxels), f"{name} (voxels)": voxels}
        removed |= {removed_column(name, "ml"): lost_ml, removed_column(name, "voxels"): lost}
        if lost > NOTABLE_LOSS * voxels:
            flags.append(f"{amount(lost, 'voxels') if lost_ml is None else amount(lost_ml, 'ml')} of {name} removed")
    row = {"case": case.name, "file": case.output.as_posix(), "confidence": round(confidence, 5)}
    return row | {"flags": "; ".join(flags)} | kept | removed
