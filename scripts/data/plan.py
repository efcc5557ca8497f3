"""The plan: every setting that follows from the scans, the hardware and the budget, with its reason."""

import itertools
import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from .survey import Survey
from .symmetry import looks_natural, sidedness
from .volume import check_size, describe

THICK = 3  # slices this many times further apart than the finest axis count as thick
THINNEST = 3  # voxels across the thinnest structure, below which the resolution is not lowered
CONTEXT = 1.1  # the patch's field of view, in extents of the foreground
DEFAULT_STEPS, LONGEST_DEFAULT_MINUTES = 8000, 60
MOST_PATCH_VOXELS = 128**3


@dataclass
class Plan:
    """`settings` with the empty ones filled in. A value that was given is never changed."""

    settings: dict[str, Any]
    reasons: dict[str, str] = field(default_factory=dict)

    def choose(self, name: str, value: Any, reason: str) -> Any:
        if self.settings[name] is None:
            self.settings[name] = value.tolist() if isinstance(value, np.ndarray) else value
        else:
            reason = "as given"
        self.reasons[name] = reason
        return self.settings[name]

    @property
    def values(self) -> dict[str, Any]:
        return {name: self.settings[name] for name in self.reasons}


def make_plan(survey: Survey, settings: dict[str, Any], voxels_per_second: float) -> Plan:
    """Plan from the training cases alone. `voxels_per_second` is patch voxels trained on, in whole steps."""
    plan = Plan(dict(settings))
    _plan_classes(plan, survey)
    _plan_intensity(plan, survey)
    spacings = _plan_geometry(plan, survey)
    minutes = settings["minutes"] or LONGEST_DEFAULT_MINUTES
    # Time is shared evenly between more steps and larger ones: the count grows as its square root.
    allowance = min(voxels_per_second * 60 * minutes / (900 * math.sqrt(minutes)), MOST_PATCH_VOXELS)
    _plan_patch(plan, survey, spacings, max(allowance, 24**3))
    _plan_symmetry(plan, survey)
    _plan_schedule(plan, survey, voxels_per_second)
    return plan


def _plan_classes(plan: Plan, survey: Survey) -> None:
    labels = survey.labels
    values = sorted({value for label in labels for value in label.structures})
    names = {} if plan.settings["merge_classes"] else dict(survey.cohort.class_names)
    names |= {value: name for label in labels for value, name in label.names.items()}
    classes: dict[str, int] = {}
    for value in values:
        name = names.get(value, f"class {value}")
        classes[f"{name} ({value})" if name in classes else name] = value
    classes = plan.choose("classes", classes, "the values in the labels")
    if missing := set(classes.values()) - set(values):
        raise InputError(f"classes names the values {sorted(missing)}, but the labels hold only {values}.")

    def whole(value: int) -> bool:  # a few stray voxels do not count as a piece
        seen = [label.structures[value] for label in labels if value in label.structures]
        return len(seen) > 1 and all(s.largest_piece >= 0.998 * s.voxels for s in seen)

    reason = "classes that are one piece in every label that has them, and in two at least"
    one_piece = plan.choose("one_piece", list(filter(whole, classes.values())), reason)
    if one_piece != "all" and (stray := set(one_piece) - set(classes.values())):
        raise InputError(f"one_piece names {sorted(stray)}, but the classes are {list(classes.values())}.")


def _plan_intensity(plan: Plan, survey: Survey) -> None:
    images = [record.image for record in survey.training]
    channels = plan.choose("channels", images[0].channels, "in every scan")
    if channels != images[0].channels:
        raise InputError(f"channels is {channels}, but the scans have {images[0].channels}. See use_channels.")
    suffixes = {suffix: index for index, suffix in enumerate(survey.cohort.channel_suffixes)}
    plan.choose("channel_suffixes", suffixes, "endings of a scan's files, if it has several")
    low, high = np.array([image.low for image in images]), np.array([image.high for image in images])
    # Hounsfield units put air, lung or padding far below zero, and tissue not far above it.
    ct = ((low > -4200) & (low < -500) & (high > -200) & (high < 5000)).mean(0) >= 0.8
    reason = "CT: air lies far below zero" if ct.any() else "not CT: each scan is clipped and z-scored on its own"
    kinds = plan.choose("intensity", ["ct" if is_ct else "robust" for is_ct in ct], reason)
    seen = [label for label in survey.labels if label.structures]
    first, last = np.min([label.low for label in seen], 0), np.max([label.high for label in seen], 0)
    margin = np.maximum((last - first) / 2, 100)
    fitted = np.stack([first - margin, last + margin], 1).round().tolist()
    windows = [window if kind == "ct" else None for window, kind in zip(fitted, itertools.cycle(kinds))]
    windows = plan.choose("windows", windows, "for CT, the labelled structures' range and half as much either side")
    for name, given in (("intensity", kinds), ("windows", windows)):
        if len(given) not in (1, channels):
            raise InputError(f"{name} has {len(given)} entries, but the scans have {channels} channels.")


def _plan_geometry(plan: Plan, survey: Survey) -> np.ndarray:
    """Returns each training scan's spacing."""
    images = [record.image for record in survey.training]
    known = [image.spacing for image in images if image.spacing is not None]
    if known:
        plan.choose("geometry", "world", "scans are turned to the nearest right-anterior-superior axes")
        assumed = plan.choose("assumed_spacing", _rounded(np.median(known, 0)), "the median, for files that store none")
    else:
        plan.choose("geometry", "stored", "the files store no geometry, so their axes are taken as they come")
        coarseness = np.median([image.coarseness for image in images], 0).round()
        reason = "from how fast the scans change along each axis"
        assumed = plan.choose("assumed_spacing", np.where(coarseness >= THICK, coarseness, 1.0), reason)
    return np.array([assumed if image.spacing is None else image.spacing for image in images])


def _rounded(spacing: np.ndarray) -> np.ndarray:
    return np.array([float(f"{step:.4g}") for step in spacing])


def _plan_patch(plan: Plan, survey: Survey, spacings: np.ndarray, allowance: float) -> None:
    native = np.median(spacings, 0)
    sizes = np.array([record.image.shape for record in survey.training]) * spacings  # millimetres
    scan = np.median(sizes, 0)
    labelled = [(label, spacing) for label, spacing in zip(survey.labels, spacings, strict=False) if label.structures]
    view = np.minimum(CONTEXT * np.median([label.extent * spacing for label, spacing in labelled], 0), scan)
    dims = plan.choose("spatial_dims", 3, "volumes are segmented whole, not slice by slice")
    thickest = max(range(3), key=lambda axis: (round(native[axis] / native.min(), 1), -scan[axis] / native[axis]))
    slice_axis = plan.choose("slice_axis", thickest, "the axis with the thickest or fewest slices")
    axes = [axis for axis in range(3) if dims == 3 or axis != slice_axis]

    # A structure's thickness is the mean length of a line through it, along the finer axes.
    fine = native < THICK * native.min()
    thickness = min(
        np.median(
            [
                2 * s.voxels / (s.faces / spacing)[fine].mean()
                for label, spacing in labelled
                if (s := label.structures.get(value))
            ]
        )
        for value in plan.settings["classes"].values()
    )
    spacing, step = native.copy(), native.min()
    while np.prod(view[axes] / spacing[axes]) > allowance and step * 1.05 <= thickness / THINNEST:
        step *= 1.05
        spacing[axes] = np.maximum(native, step)[axes]
    reason = "the scans' median"
    if step > native.min():
        reason = f"coarser than the scans' {describe(native)}, so that more of the target fits a patch in this budget"
    if plan.settings["patch_size"] is not None:
        spacing, reason = native, "the scans' median"
    if (chosen := plan.choose("spacing", _rounded(spacing), reason)) != "native":
        spacing = np.array(chosen)
        for record, size in zip(survey.training, sizes, strict=True):
            check_size(
                np.ceil(size / spacing).tolist(),
                f"{record.case.image[0]} at a spacing of {describe(spacing)}",
            )

    # Scale the field of view to the allowance, but never past the scans.
    most, patch = np.maximum(scan / spacing, 8)[axes], np.maximum(view / spacing, 8)[axes]
    for _ in range(20):
        patch = np.clip(patch * (allowance / patch.prod()) ** (1 / dims), 8, most)
    given = plan.settings["patch_size"]
    if given is not None and len(given) != dims:
        raise InputError(f"patch_size is {given}, but spatial_dims is {dims}: give one size per axis.")
    strides = _strides(np.array(given or patch), spacing[axes], exact=given is not None)
    strides = plan.choose("strides", strides, "halve the finest axes until a few hundred voxels remain")
    if any(len(stride) != dims for stride in strides):
        raise InputError(f"strides is {strides}, but spatial_dims is {dims}: give one stride per axis and level.")
    multiple = np.prod([[1] * dims, *strides], 0)
    patch = np.maximum((patch / multiple).round(), 1).astype(int) * multiple
    patch = plan.choose("patch_size", patch, "the target and its surroundings, within the scans and the budget")
    if not strides or (patch % multiple).any():
        raise InputError(
            f"patch_size {patch} does not fit the network: use multiples of {np.maximum(multiple, 2).tolist()}."
        )
    check_size(patch, "patch_size")
    stride = plan.choose("window_stride", [max(1, n // 2) for n in patch], "windows overlap by half in prediction")
    if len(stride) != dims:
        raise InputError(f"window_stride is {stride}, but spatial_dims is {dims}: give one step per axis.")
    plan.choose("batch_size", 4, "labelled crops per step, and as many unlabelled: the patch takes up the budget")


def _strides(patch: np.ndarray, spacing: np.ndarray, exact: bool) -> list[list[int]]:
    """Thick axes wait until the others have caught up. With `exact`, only even sizes are halved."""
    strides: list[list[int]] = []
    while len(strides) < 5 and (patch.prod() > 450 or not strides):
        possible = (patch >= 6) & ((patch % 2 == 0) | (not exact))
        if not possible.any():
            break
        stride = 1 + (possible & (spacing < 2 * spacing[possible].min()))
        strides.append(stride.tolist())
        patch, spacing = patch / stride, spacing * stride
    return strides


def _plan_symmetry(plan: Plan, survey: Survey) -> None:
    settings = plan.settings
    thumbnails = [record.image.thumbnail for record in survey.training]
    axes = [axis for axis in range(3) if settings["spatial_dims"] == 3 or axis != settings["slice_axis"]]
    objections = [
        sidedness(survey.labels, axis)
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


def _plan_schedule(plan: Plan, survey: Survey, voxels_per_second: float) -> None:
    settings = plan.settings
    if settings["iterations"] is None:
        minutes = math.ceil(DEFAULT_STEPS * math.prod(settings["patch_size"]) / voxels_per_second / 60)
        reason = f"about {DEFAULT_STEPS:,} steps on this hardware, but no more than {LONGEST_DEFAULT_MINUTES} minutes"
        plan.choose("minutes", min(minutes, LONGEST_DEFAULT_MINUTES), reason)
    else:
        plan.choose("iterations", None, "")
    if not survey.records["unlabeled"]:
        settings["pretrain_share"] = None
        plan.choose("pretrain_share", 1.0, "there are no unlabelled scans, so training uses the labels alone")
    elif settings["pretrain_iterations"] is None or settings["pretrain_share"] == 1:
        plan.choose("pretrain_share", 0.2, "of the budget, on the labels alone, to give the teachers a fair start")
    else:
        plan.choose("pretrain_iterations", None, "")
