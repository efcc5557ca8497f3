"""How much of a scan its label covers: all of it, all but what is marked `ignore`, or some slices."""

from dataclasses import dataclass

import numpy as np

from ..io.volume import Volume
from ..labels.scheme import BACKGROUND
from ..labels.slices import SURE, Slices, find_slices
from .cases import Case


@dataclass(frozen=True)
class Coverage:
    """What is drawn of one label.

    Args:
        undrawn: the voxels that are not, on the label's own grid. None if all are.
        slices: those that it is drawn on, if it is.
        evidence: that it is drawn on slices, even if that was too little to decide by this label alone.
    """

    undrawn: np.ndarray | None = None
    slices: Slices | None = None
    evidence: float = 0.0


def coverage_of(case: Case, stored: Volume) -> Coverage:
    """`stored` is the case's label with its stored values, on its scan's grid."""
    label = stored.data[0]
    values = case.ignored_values(stored)
    ignored = np.isin(label, values) if values else None
    if ignored is None or not ignored.any():
        return _slices_of(case, label != BACKGROUND, stored.spacing)
    found = _slices_of(case, (label != BACKGROUND) & ~ignored, stored.spacing)
    # A label that marks anything between its slices has said for itself what is not drawn.
    if found.undrawn is None or (ignored & found.undrawn).any():
        return Coverage(ignored)
    return Coverage(ignored | found.undrawn, found.slices, found.evidence)


def _slices_of(case: Case, foreground: np.ndarray, spacing: np.ndarray | None) -> Coverage:
    stated = case.drawn_on == "slices"
    slices = None if case.drawn_on == "volume" else find_slices(foreground, spacing, stated)
    if slices is None:
        return Coverage()
    if not stated and slices.evidence < SURE:
        return Coverage(evidence=slices.evidence)
    undrawn = slices.undrawn(foreground.shape)
    return Coverage(undrawn, slices, slices.evidence) if undrawn.any() else Coverage()
