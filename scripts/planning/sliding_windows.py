"""Planning what whole scans cost: the sliding windows' stride in prediction, and how often to validate."""

import math
from collections.abc import Sequence

import numpy as np

from ..cohort.survey import Record, Survey
from .choices import Plan
from .patch import PATCH_VOXELS

WINDOW_VOXELS = 8e6  # to spend on the median scan: about a second on two cores
FEWEST_WINDOWS = 4  # over the median scan, for their mean to be worth more than one pass and its mirror image
STEP_PASSES = 5  # a step's work on each of `batch_size` crops, in forward passes: two teachers' and the student's three
VALIDATION_SHARE = 0.02  # of the budget


def sparse_stride(patch: Sequence[int]) -> list[int]:
    return [max(1, 3 * n // 4) for n in patch]


def _extent(plan: Plan, record: Record) -> tuple[np.ndarray, float]:
    """The scan's size along the patch's axes, and how many such slices it has: one, for a 3D patch."""
    settings = plan.settings
    shape = record.image.shape
    if settings["spacing"] != "native":
        stored = settings["assumed_spacing"] if record.image.spacing is None else record.image.spacing
        shape = (shape * stored / settings["spacing"]).round()
    return np.array(settings["slice_size"] or shape[plan.axes]), float(np.delete(shape, plan.axes).prod())


def _windows(plan: Plan, record: Record, stride: Sequence[int]) -> float:
    inside, slices = _extent(plan, record)
    room = (inside - plan.settings["patch_size"]).clip(0)
    return float(np.prod(np.ceil(room / stride) + 1) * slices)


def scan_work(plan: Plan, record: Record, stride: Sequence[int] | None) -> float:
    """The voxels of all the windows over a scan, or with no `stride` of one pass over it.

    A very small window costs as much as one of the least patch.
    """
    if stride is None:
        inside, slices = _extent(plan, record)
        return float(max(inside.prod() * slices, PATCH_VOXELS[0]))
    return _windows(plan, record, stride) * max(math.prod(plan.settings["patch_size"]), PATCH_VOXELS[0])


def quick_stride(plan: Plan, in_one_pass: bool) -> list[int] | None:
    """The stride where time counts for more than the last of the accuracy. None if a scan takes one pass."""
    return None if in_one_pass else sparse_stride(plan.settings["patch_size"])


def training_work(plan: Plan, steps: float) -> float:
    """In the units of `scan_work`."""
    crop = max(math.prod(plan.settings["patch_size"]), PATCH_VOXELS[0])
    return float(steps * STEP_PASSES * plan.settings["batch_size"] * crop)


def _takes_any_size(plan: Plan) -> bool:
    """Whether the network gives a voxel the same answer in a patch as in a whole scan. Instance norm does not."""
    network = plan.settings["network_def"]
    is_vnet = isinstance(network, dict) and str(network.get("_target_")).endswith("scripts.networks.VNet")
    return is_vnet and network.get("norm", "batch") == "batch" and plan.settings["spatial_dims"] == 3


def plan_sliding_windows(plan: Plan, survey: Survey, steps: float) -> None:
    patch = plan.settings["patch_size"]
    strides = [[max(1, n // parts) for n in patch] for parts in (8, 6, 5, 4, 3, 2)]
    costs = (np.median([scan_work(plan, record, stride) for record in survey.training]) for stride in strides)
    stride = next((stride for stride, cost in zip(strides, costs, strict=True) if cost <= WINDOW_VOXELS), strides[-1])
    in_one_pass = plan.settings["whole_scans"]
    if in_one_pass is None:
        in_one_pass = _takes_any_size(plan) and plan.settings["window_stride"] is None
    reason = "a scan takes one pass, if the network takes any size and no window_stride is given"
    quick = quick_stride(plan, plan.choose("whole_in_training", in_one_pass, reason))
    # A network learns to use the edges of its patch. So many windows are more accurate than one pass, but few are not.
    windows = np.median([_windows(plan, record, stride) for record in survey.training])
    is_dense = stride != strides[-1] and windows >= FEWEST_WINDOWS
    reason = "in prediction: the same, unless dense windows are quick, as they are more accurate"
    plan.choose("whole_scans", in_one_pass and not is_dense, reason)
    plan.choose("window_stride", stride, "in prediction: as dense as is quick, from half a patch to an eighth")
    if check := sum(scan_work(plan, r, quick) for r in survey.records["validation"] if r.case.label):
        reason = f"to choose the model, in about {VALIDATION_SHARE:.0%} of the budget"
        plan.choose(
            "validations", int(np.clip(VALIDATION_SHARE * training_work(plan, steps) / check - 1, 2, 10)), reason
        )
