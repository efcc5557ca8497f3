"""Planning the spacing, the patch and the network's strides, which trade against each other and the budget."""

import math

import numpy as np

from ..cohort.survey import Survey
from ..errors import InputError
from ..io.volume import THICK, check_size, describe
from .choices import Plan

THINNEST = 3  # voxels across the thinnest structure, below which the resolution is not lowered
CONTEXT = 1.1, 1.6  # the patch's field of view, in extents of the foreground: least and most
FEWEST_SLICES = 4  # along a thick axis of the patch
FEWEST_VOXELS = 8  # along any other
PATCH_VOXELS = 24**3, 128**3  # least and most
WIDE_PATCH = 400_000  # voxels, from which the optimiser's work on a wider network is a small share of a step
THICK_COST = 2  # a network that halves only two axes takes about twice the work a voxel
WIDTHS = 8, 16  # channels at the network's first level, for a small and for a large budget
NARROW_SPEED = 2.4  # how many times faster the narrow network trains
NARROW_STEP = 200_000  # voxels: where the wide network's step would be smaller, context and steps are worth more
DEPTHS = [0, 1, 2], [1, 2, 3]  # convolutions per level, for a very small budget and for any other
SHALLOW_STEP = 120_000  # voxels: where the wide network's step would be smaller, more steps are worth more than depth
DETAILED = 8  # voxels across the thinnest structure, below which a coarser spacing begins to cost accuracy
CROPPED_VIEW = 3  # to keep that detail, a patch may hold as little as a third of the target and its surroundings
FEWEST_ACROSS = 2  # voxels through a structure along any one axis, so that resampling cannot lose it
VOXELS_PER_STEP = 32  # a run of 3,000 steps has about 32 times 3,000 voxels in each
CONTEXT_GROWTH = 0.4  # the field of view grows as this power of the room around the target, so it stays near it
OVERSHOOT = 1.2  # a field of view this much over the allowance is trimmed, and costs no resolution
COARSENING = 1.05  # the spacing is tried in steps of this factor
FITTING_ROUNDS = 20  # of scaling the patch and clipping it to the scans, which is ample for it to settle
BOTTOM_VOXELS = 450  # at the network's lowest level, where a few convolutions then see the whole patch
SHALLOW_BOTTOM_VOXELS = 150  # the same before the third step down, without which the network sees too little
MOST_STEPS_DOWN = 5
SHORTEST_HALVED = 6  # voxels: half of a shorter axis would be less than a kernel


def _step_voxels(minutes: float, work_per_second: float) -> float:
    """Work is shared evenly between more steps and larger ones, so both grow as its root."""
    return math.sqrt(VOXELS_PER_STEP * work_per_second * 60 * minutes)


def plan_network(plan: Plan, minutes: float, work_per_second: float) -> float:
    """Returns how many times faster its width makes the network. What fewer convolutions save goes to more steps."""
    step_voxels = _step_voxels(minutes, work_per_second)
    shallow, deep = DEPTHS
    reason = "convolutions per level: a very small budget is better spent on more steps"
    plan.choose("depths", list(shallow if step_voxels < SHALLOW_STEP else deep), reason)
    narrow, wide = WIDTHS
    is_small = step_voxels < NARROW_STEP
    reason = "channels at the first level: a small budget is better spent on more and larger steps"
    return NARROW_SPEED if plan.choose("width", narrow if is_small else wide, reason) <= narrow else 1


def _plan_batch(plan: Plan, step_voxels: float, scan_voxels: float) -> int:
    given = plan.settings["patch_size"]
    wanted = math.prod(given) if given else min(scan_voxels, PATCH_VOXELS[1])
    reason = "labelled crops per step, and as many unlabelled: 4 only once the patch can grow no more"
    return int(plan.choose("batch_size", 4 if step_voxels >= 4 * wanted else 2, reason))


def plan_patch(
    plan: Plan, survey: Survey, spacings: np.ndarray, minutes: float, work_per_second: float, most_voxels: float
) -> None:
    """`spacings` are those of the training scans. A step of `most_voxels` fills the device's memory."""
    native = np.median(spacings, 0)
    sizes = np.array([record.image.shape for record in survey.training]) * spacings  # millimetres
    scan = np.median(sizes, 0)
    dims = plan.choose("spatial_dims", 3, "volumes are segmented whole, not slice by slice")
    thickest = max(range(3), key=lambda axis: (round(native[axis] / native.min(), 1), -scan[axis] / native[axis]))
    plan.choose("slice_axis", thickest, "the axis with the thickest or fewest slices")
    axes = plan.axes
    for name in ("patch_size", "window_stride", "strides"):
        given = plan.settings[name]
        if given and np.shape(given[0] if name == "strides" else given) != (dims,):
            raise InputError(f"{name} is {given}, but spatial_dims is {dims}: give one size per axis.")

    step_voxels = min(_step_voxels(minutes, work_per_second), most_voxels)
    allowance = step_voxels / _plan_batch(plan, step_voxels, (scan / native)[axes].prod())
    allowance = float(np.clip(allowance, *PATCH_VOXELS))
    view = np.minimum(_view(survey, spacings, scan, ~_thick(native)), scan)
    spacing = _fitting_spacing(plan, survey, spacings, view, allowance)
    reason = "the scans' median"
    if (spacing > native).any():
        reason = f"coarser than the scans' {describe(native)}, so that the target fits a patch in this budget"
    elif (spacing < native).any():
        reason = f"finer than the scans' {describe(native)}, which would lose the thinnest labelled structure"
    if (chosen := plan.choose("spacing", spacing, reason)) != "native":
        spacing = np.array(chosen)
        for record, size in zip(survey.training, sizes, strict=True):
            check_size(np.ceil(size / spacing).tolist(), f"{record.case.image[0]} at a spacing of {describe(spacing)}")
    else:
        spacing = native

    # Scale the field of view to the allowance, but never past the scans.
    allowance /= _cost(spacing)
    fewest = np.where(_thick(spacing), FEWEST_SLICES, FEWEST_VOXELS)[axes]
    patch, most = (np.maximum((extent / spacing)[axes], fewest) for extent in (view, scan))
    for _ in range(FITTING_ROUNDS):
        patch = np.clip(patch * (allowance / patch.prod()) ** (1 / dims), fewest, most)
    _fit_network(plan, patch, spacing[axes])


def _view(survey: Survey, spacings: np.ndarray, scan: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """The target with its surroundings: the smaller it is in the scan, the more it takes to tell it from the rest."""
    pairs = zip(survey.labels, spacings, strict=False)
    extent = np.median([label.extent * spacing for label, spacing in pairs if label.structures], 0)
    room = np.exp(np.log(scan / extent)[fine].mean())
    return np.asarray(extent * np.clip(room**CONTEXT_GROWTH, *CONTEXT))


def _thick(spacing: np.ndarray) -> np.ndarray:
    return np.asarray(spacing >= THICK * spacing.min())


def _cost(spacing: np.ndarray) -> float:
    return THICK_COST if _thick(spacing).any() else 1


def _fitting_spacing(
    plan: Plan, survey: Survey, spacings: np.ndarray, view: np.ndarray, allowance: float
) -> np.ndarray:
    """The median spacing, made coarser until `view` fits the allowance, as far as the thinnest structure bears it."""
    axes = plan.axes
    chords = _chords(plan, survey, spacings)
    labeled = np.median(spacings[: len(survey.labels)], 0)
    limit = np.maximum(chords.min(0) / FEWEST_ACROSS, labeled)
    finest = np.minimum(np.median(spacings, 0), limit)
    if plan.settings["patch_size"]:
        return np.asarray(finest)
    thickness = (1 / (1 / chords[:, ~_thick(finest)]).mean(1)).min()

    spacing = finest.copy()
    step = finest.min()
    while (step := step * COARSENING) <= thickness / THINNEST:
        overshoot = OVERSHOOT if step <= thickness / DETAILED else CROPPED_VIEW
        if np.prod(view[axes] / spacing[axes]) * _cost(spacing) <= overshoot * allowance:
            break
        spacing[axes] = np.clip(step, finest, limit)[axes]
    return np.asarray(spacing)


def _chords(plan: Plan, survey: Survey, spacings: np.ndarray) -> np.ndarray:
    """Per class and axis: the mean length of a line through the structure."""
    lengths: dict[int, list[np.ndarray]] = {value: [] for value in plan.settings["classes"].values()}
    for label, spacing in zip(survey.labels, spacings, strict=False):
        for value in lengths.keys() & label.structures.keys():
            structure = label.structures[value]
            lengths[value].append(2 * structure.voxels / structure.faces * spacing)
    return np.array([np.median(found, 0) for found in lengths.values()])


def _fit_network(plan: Plan, patch: np.ndarray, spacing: np.ndarray) -> None:
    given = plan.settings["patch_size"]
    strides = _strides(np.array(given or patch), spacing, exact=given is not None)
    strides = plan.choose("strides", strides, "halve the finest axes until a few hundred voxels remain")
    multiple = np.prod([[1] * len(patch), *strides], 0)
    patch = np.maximum((patch / multiple).round(), 1).astype(int) * multiple
    patch = plan.choose("patch_size", patch, "the target and its surroundings, within the scans and the budget")
    if not strides or (patch % multiple).any():
        multiples = np.maximum(multiple, 2).tolist()
        raise InputError(f"patch_size {patch} does not fit the network: use multiples of {multiples}.")
    check_size(patch, "patch_size")
    reason = "channels: more would cost the optimiser too large a share of a step"
    plan.choose("max_width", plan.settings["width"] * (16 if math.prod(patch) >= WIDE_PATCH else 8), reason)


def _bottom_voxels(steps_down: int) -> int:
    return SHALLOW_BOTTOM_VOXELS if steps_down < 3 else BOTTOM_VOXELS


def _strides(patch: np.ndarray, spacing: np.ndarray, exact: bool) -> list[list[int]]:
    """Thick axes wait until the others have caught up. With `exact`, only even sizes are halved."""
    strides: list[list[int]] = []
    while len(strides) < MOST_STEPS_DOWN and (patch.prod() > _bottom_voxels(len(strides)) or not strides):
        possible = (patch >= SHORTEST_HALVED) & ((patch % 2 == 0) | (not exact))
        if not possible.any():
            break
        stride = 1 + (possible & (spacing < 2 * spacing[possible].min()))
        strides.append(stride.tolist())
        patch = patch / stride
        spacing = spacing * stride
    return strides
