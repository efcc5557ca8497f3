"""A scan's row in confidence.csv."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cohort.cases import Case
from ..model.run import RunFolder
from ..scoring.removed import amount, removed_column
from ..scoring.trained_on import TRAINED_ON
from .confidence import Judgement, assess
from .segment import Segmentation, Segmenter

NOTABLE_LOSS = 0.05  # of what is kept of a class: a removal this large may be a finding, and is more than specks


def model_name(segmenter: Segmenter) -> str:
    return " + ".join(RunFolder(Path(model.folder)).model_name() for model in segmenter.models)


def doubts(segmenter: Segmenter, result: Segmentation) -> Judgement:
    """The judgement as tables give it, with the flags of post-processing and of the model too."""
    judgement = assess(segmenter, result)
    flags = list(judgement.flags)
    for name, voxels, lost in zip(segmenter.classes, result.voxels.tolist(), result.removed.tolist(), strict=True):
        if lost > NOTABLE_LOSS * voxels:
            ml = result.prepared.scan.millilitres(lost)
            flags.append(f"{amount(lost, 'voxels') if ml is None else amount(ml, 'ml')} of {name} removed")
    if any(RunFolder(Path(model.folder)).was_stopped for model in segmenter.models):
        flags.append("by an unfinished model")
    return replace(judgement, confidence=round(judgement.confidence, 5), flags=flags)


def confidence_row(segmenter: Segmenter, case: Case, result: Segmentation) -> dict[str, Any]:
    judgement = doubts(segmenter, result)
    scan = result.prepared.scan
    kept: dict[str, float | None] = {}
    removed: dict[str, float | None] = {}
    for name, voxels, lost in zip(segmenter.classes, result.voxels.tolist(), result.removed.tolist(), strict=True):
        kept |= {f"{name} (ml)": scan.millilitres(voxels), f"{name} (voxels)": voxels}
        removed |= {removed_column(name, "ml"): scan.millilitres(lost), removed_column(name, "voxels"): lost}
    row = {"case": case.name, "file": case.output.as_posix(), "confidence": judgement.confidence}
    row |= {"flags": "; ".join(judgement.flags)} | kept | removed
    return row | {TRAINED_ON: _trained_on(segmenter, result), "reason": judgement.reason}


def _trained_on(segmenter: Segmenter, result: Segmentation) -> str:
    """Whether any of the models learnt from this scan's label. An exported bundle keeps no record of that."""
    answer = "no"
    for model, digest in zip(segmenter.models, result.scan_digests, strict=True):
        run = RunFolder(Path(model.folder))
        if not run.record_file.exists():
            answer = ""
            continue
        if digest in run.scans("labeled"):
            return "yes"
    return answer
