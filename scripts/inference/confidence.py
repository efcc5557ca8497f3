"""How far a prediction can be trusted, judged without a label."""

from dataclasses import dataclass

import numpy as np

from ..cohort.measure import copied_channels
from ..model.sizes import size_likeness, spreads
from .second_looks import agreement
from .segment import Segmentation, Segmenter

CONFIDENCE_RULE = 2  # raise it when confidence changes its meaning, so that `measure` never mixes two in one table
NOTABLE_RATIO = 1.3  # of a length to the labels' usual one: less is everyday variation, and is not mentioned
UNLIKE = "unlike the training scans in"  # how that flag begins
_DIRECTIONS = "from left to right", "from back to front", "from foot to head"  # of the canonical axes


@dataclass(frozen=True)
class Judgement:
    """What is known against one prediction.

    Args:
        confidence: from 0 to 1. It ranks scans, and is no measure of accuracy.
        reason: what lowers the confidence most, in words.
        flags: the faults that need a look whatever the confidence.
        unusual: whether the scan is unlike the training scans.
    """

    confidence: float
    reason: str
    flags: list[str]
    unusual: bool


def assess(segmenter: Segmenter, result: Segmentation) -> Judgement:
    """A class's confidence is its `agreement` times its `size_likeness`.

    The scan's is the mean over the classes that are predicted, or that every label had.
    """
    names = list(segmenter.classes)
    present = result.voxels > 0
    wanted = np.isin(list(segmenter.classes.values()), segmenter.profile.always if segmenter.profile else [])
    flags = [f"no {names[index]}" for index in np.flatnonzero(wanted & ~present)] if present.any() else ["empty"]
    flags += copied_channels(result.prepared.image.numpy())
    if unusual := _unusual(segmenter, result):
        flags.append(f"{UNLIKE} {', '.join(unusual)}")
    if not present.any():
        return Judgement(0.0, "", flags, bool(unusual))

    found = _on_network_grid(result)
    models = [model for model in segmenter.models if model.preprocessor == segmenter.models[0].preprocessor]
    agreements = agreement(models, segmenter.postprocessor, result.prepared.image, found)
    ratios = _size_ratios(segmenter, found)
    scores = agreements * list(map(size_likeness, ratios))
    worst = int(np.where(present, scores, np.inf).argmin())
    has_directions = result.prepared.grid.affine is not None
    reason = _reason(names[worst], agreements[worst], ratios[worst], has_directions)
    return Judgement(float(scores[present | wanted].mean()), reason, flags, bool(unusual))


def judge(segmenter: Segmenter, result: Segmentation) -> tuple[float, list[str], bool]:
    """The parts of `assess` by which scans are ranked for labelling."""
    judgement = assess(segmenter, result)
    return judgement.confidence, judgement.flags, judgement.unusual


def _on_network_grid(result: Segmentation) -> np.ndarray:
    """The predicted index at the middle of each voxel of the network's input."""
    indices = result.indices[result.prepared.box]
    sizes = zip(indices.shape, result.prepared.image.shape[1:], strict=True)
    return np.asarray(indices[np.ix_(*(((np.arange(new) + 0.5) * old / new).astype(int) for old, new in sizes))])


def _size_ratios(segmenter: Segmenter, found: np.ndarray) -> np.ndarray:
    """(class, axis): each length over the labels' usual one. It is 1 where either is unknown."""
    usual = segmenter.profile.spreads if segmenter.profile else {}
    ratios = {
        value: size / usual[str(value)] for value, size in spreads(found, segmenter.labels) if str(value) in usual
    }
    return np.array([ratios.get(value, np.ones(3)) for value in segmenter.classes.values()])


def _reason(name: str, dice: float, ratios: np.ndarray, has_directions: bool) -> str:
    reason = f"{name} is least sure: it agrees by {dice:.0%} with itself in a tilted scan of another contrast"
    axis = int(np.abs(np.log(ratios)).argmax())
    if 1 / NOTABLE_RATIO < ratios[axis] < NOTABLE_RATIO:
        return reason
    direction = _DIRECTIONS[axis] if has_directions else "in one direction"
    return f"{reason}, and is {ratios[axis]:.1f} times as long {direction} as is usual in the labels"


def _unusual(segmenter: Segmenter, result: Segmentation) -> list[str]:
    """In what the scan differs from the first model's training scans."""
    grid = result.prepared.grid.canonical()
    image = result.prepared.image.numpy()
    return segmenter.profile.unusual(image, np.array(grid.shape), grid.spacing) if segmenter.profile else []
