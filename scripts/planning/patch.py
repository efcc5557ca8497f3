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
THICK_COST = 3  # a network that halves only two axes takes about twice the work a voxel, and more steps to learn
STEPS_IN_ONE_MINUTE = 900  # the steps that a budget of one minute aims at; an hour then has about 7,000
CONTEXT_GROWTH = 0.4  # the field of view grows as this power of the room around the target, so it stays near it
OVERSHOOT = 1.2  # a field of view this much over the allowance is trimmed, and costs no resolution
COARSENING = 1.05  # the spacing is tried in steps of this factor
FITTING_ROUNDS = 20  # of scaling the patch and clipping it to the scans, which is ample for it to settle
BOTTOM_VOXELS = 450  # at the network's lowest level, where a few convolutions then see the whole patch
MOST_STEPS_DOWN = 5
SHORTEST_HALVED = 6  # voxels: half of a shorter axis would be less than a kernel


def _step_voxels(minutes: float, work_per_second: float) -> float:
    """Time is shared evenly between more steps and larger ones, so both grow as its root."""
    return work_per_second * 60 * minutes / (STEPS_IN_ONE_MINUTE * math.sqrt(minutes))


def _plan_batch(plan: Plan, step_voxels: float, scan_voxels: float) -> int:
    given = plan.settings["patch_size"]
    wanted = math.prod(given) if given else min(scan_voxels, PATCH_VOXELS[1])
    reason = "labelled crops per step, and as many unlabelled: 4 only once the patch can grow no more"
    return int(plan.choose("batch_size", 4 if step_voxels >= 4 * wanted else 2, reason))


def plan_patch(plan: Plan, survey: Survey, spacings: np.ndarray, minutes: float, work_per_second: float) -> None:
    """`spacings` are those of the training scans."""
    native = np.median(spacings, 0)
    sizes = np.array([record.image.shape for record in survey.training]) * spacings  # millimetres
    scan = np.median(sizes, 0)
    thick = native >= THICK * native.min()
    dims = plan.choose("spatial_dims", 3, "volumes are segmented whole, not slice by slice")
    thickest = max(range(3), key=lambda axis: (round(native[axis] / native.min(), 1), -scan[axis] / native[axis]))
    plan.choose("slice_axis", thickest, "the axis with the thickest or fewest slices")
    axes = plan.axes
    for name in ("patch_size", "window_stride", "strides"):
        given = plan.settings[name]
        if given and np.shape(given[0] if name == "strides" else given) != (dims,):
            raise InputError(f"{name} is {given}, but spatial_dims is {dims}: give one size per axis.")

    cost = THICK_COST if thick.any() else 1
    step_voxels = _step_voxels(minutes, work_per_second / cost)
    allowance = step_voxels / _plan_batch(plan, step_voxels, (scan / native)[axes].prod())
    allowance = float(np.clip(allowance, PATCH_VOXELS[0] / cost, PATCH_VOXELS[1] / cost))
    view = np.minimum(np.where(thick, FEWEST_SLICES * native, _view(survey, spacings, scan, ~thick)), scan)
    spacing = native.copy()
    step = native.min()
    coarsest = 0 if plan.settings["patch_size"] else _thickness(plan, survey, spacings, ~thick) / THINNEST
    while np.prod(view[axes] / spacing[axes]) > OVERSHOOT * allowance and step * COARSENING <= coarsest:
        step *= COARSENING
        spacing[axes] = np.maximum(native, step)[axes]
    reason = "the scans' median"
    if step > native.min():
        reason = f"coarser than the scans' {describe(native)}, so that the target fits a patch in this budget"
    if (chosen := plan.choose("spacing", spacing, reason)) != "native":
        spacing = np.array(chosen)
        for record, size in zip(survey.training, sizes, strict=True):
            check_size(np.ceil(size / spacing).tolist(), f"{record.case.image[0]} at a spacing of {describe(spacing)}")
    else:
        spacing = native

    # Scale the field of view to the allowance, but never past the scans.
    fewest = np.where(thick, FEWEST_SLICES, FEWEST_VOXELS)[axes]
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


def _thickness(plan: Plan, survey: Survey, spacings: np.ndarray, fine: np.ndarray) -> float:
    """The mean length of a line through the thinnest structure, along the `fine` axes."""
    lengths: dict[int, list[float]] = {value: [] for value in plan.settings["classes"].values()}
    for label, spacing in zip(survey.labels, spacings, strict=False):
        for value in lengths.keys() & label.structures.keys():
            structure = label.structures[value]
            lengths[value].append(2 * structure.voxels / (structure.faces / spacing)[fine].mean())
    return float(min(map(np.median, lengths.values())))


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
    plan.choose("max_width", 256 if math.prod(patch) >= WIDE_PATCH else 128, reason)


def _strides(patch: np.ndarray, spacing: np.ndarray, exact: bool) -> list[list[int]]:
    """Thick axes wait until the others have caught up. With `exact`, only even sizes are halved."""
    strides: list[list[int]] = []
    while len(strides) < MOST_STEPS_DOWN and (patch.prod() > BOTTOM_VOXELS or not strides):
        possible = (patch >= SHORTEST_HALVED) & ((patch % 2 == 0) | (not exact))
        if not possible.any():
            break
        stride = 1 + (possible & (spacing < 2 * spacing[possible].min()))
        strides.append(stride.tolist())
        patch = patch / stride
        spacing = spacing * stride
    return strides
