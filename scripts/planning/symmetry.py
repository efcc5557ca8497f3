"""Which mirrors and quarter turns give scans that could have been in the cohort."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..cohort.measure import THUMBNAIL, LabelFacts
from ..cohort.survey import Survey
from ..errors import InputError
from .choices import Plan

MOST_SCANS = 300  # every pair is compared, and more would not change the answer
SIDE_BY_SIDE = 0.5  # the gap between two classes' centres, in their summed spreads, from which each has its side
LEAST_SELF_OVERLAP = 0.5  # of a class with its mirror image, below which it keeps to one side
OFF_CENTRE = 0.25  # of its own width: a class this far to the same side in every label is not a midline structure
_SIDE_IN_NAME = re.compile(r"left|right|(?<![a-z])(?:l|r|lt|rt)(?![a-z])", re.IGNORECASE)
TOLERANCE = 1.3  # how much further from its nearest neighbour a moved scan may be


def looks_natural(thumbnails: Sequence[np.ndarray], move: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Whether scans, once moved, resemble the others about as much as they did before."""
    scans = thumbnails[:MOST_SCANS]
    if len(scans) < 3:
        return False
    flat = np.array([scan.ravel() for scan in scans])
    likeness = flat @ flat.T
    # A scan's closest match may be the same person again, so the second closest is the yardstick.
    before, after = (
        np.median(1 - np.sort(similar - 2 * np.eye(len(scans)))[:, -2])
        for similar in (likeness, np.array([move(scan).ravel() for scan in scans]) @ flat.T)
    )
    return bool(after <= TOLERANCE * before)


def sidedness(labels: Sequence[LabelFacts], axis: int) -> str:
    """Why a mirror along `axis` would confuse the classes, or an empty string if it would not."""
    position = (np.arange(THUMBNAIL) + 0.5) / THUMBNAIL
    profiles = [{value: s.profiles[axis] / s.voxels for value, s in label.structures.items()} for label in labels]
    values = sorted({value for case in profiles for value in case})

    def spread(profile: np.ndarray) -> float:
        return float(np.sqrt(profile @ (position - profile @ position) ** 2))

    for a, b in itertools.combinations(values, 2):
        gaps = [
            (case[a] - case[b]) @ position / (spread(case[a]) + spread(case[b]) + 1e-6)
            for case in profiles
            if a in case and b in case
        ]
        if gaps and abs(np.median(gaps)) > SIDE_BY_SIDE:
            return f"classes {a} and {b} lie side by side"
    for value in values:
        pooled = np.mean([case[value] for case in profiles if value in case], 0)
        if np.minimum(pooled, pooled[::-1]).sum() < LEAST_SELF_OVERLAP:
            return f"class {value} keeps to one side"
    return ""


def one_sided_class(plan: Plan, survey: Survey, axis: int) -> str:
    """As `sidedness`, for a class so near the midline that it overlaps its mirror image."""
    if axis != 0 or plan.settings["geometry"] != "world":
        return ""
    for name, value in plan.settings["classes"].items():
        offsets = [
            (structure.centroid[axis] - (record.image.shape[axis] - 1) / 2) / structure.span[axis]
            for record in survey.records["labeled"]
            if record.label and (structure := record.label.structures.get(value))
        ]
        same_side = len(set(np.sign(offsets))) == 1
        if _SIDE_IN_NAME.search(name) or (same_side and abs(np.median(offsets)) > OFF_CENTRE):
            return f"class {value} keeps to one side"
    return ""


def plan_symmetry(plan: Plan, survey: Survey) -> None:
    settings = plan.settings
    thumbnails = [record.image.thumbnail for record in survey.training]
    axes = plan.axes
    objections = [
        sidedness(survey.labels, axis)
        or one_sided_class(plan, survey, axis)
        or ("" if looks_natural(thumbnails, partial(np.flip, axis=axis)) else "mirrored scans look unlike the cohort")
        for axis in axes
    ]
    reason = "; ".join(f"axis {i}: {objection or 'safe'}" for i, objection in enumerate(objections))
    mirrors = plan.choose("mirror_axes", [i for i, objection in enumerate(objections) if not objection], reason)
    patch = settings["patch_size"]
    spacing = settings["assumed_spacing"] if settings["spacing"] == "native" else settings["spacing"]
    planes = [
        [i, j]
        for i, j in itertools.combinations(range(len(axes)), 2)
        if not (objections[i] or objections[j])
        and patch[i] == patch[j]
        and math.isclose(spacing[axes[i]], spacing[axes[j]], rel_tol=0.1)
        and looks_natural(thumbnails, partial(np.swapaxes, axis1=axes[i], axis2=axes[j]))
    ]
    reason = "quarter turns need two safe mirrors, a square patch, and turned scans that look like the cohort"
    plane = plan.choose("turn_plane", next(iter(planes), []), reason)
    if max([*mirrors, *plane], default=0) >= len(axes) or len(set(plane)) not in (0, 2):
        raise InputError(f"mirror_axes {mirrors} and turn_plane {plane} must name axes of the patch {patch}.")
    if plane and patch[plane[0]] != patch[plane[1]]:
        raise InputError(f"turn_plane {plane} needs a patch that is square in those axes, not {patch}.")
