"""The order of planning, and its simpler parts: classes, geometry and schedule."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cohort.survey import Survey
from ..config.layering import closure
from ..errors import InputError
from ..io.volume import THICK
from .choices import Plan
from .intensity import plan_intensity
from .patch import plan_network, plan_patch
from .pieces import plan_pieces
from .sliding_windows import plan_sliding_windows
from .symmetry import plan_symmetry

if TYPE_CHECKING:
    from ..hardware import Hardware  # planning itself needs no PyTorch

DEFAULT_STEPS = 8000
LONGEST_DEFAULT_MINUTES = 60
PRETRAIN_STEPS = 1200  # after which the teachers' labels are worth learning from
PRETRAIN_SHARE = 0.2, 0.5  # least and most


def make_plan(survey: Survey, settings: dict[str, Any], hardware: "Hardware") -> Plan:
    """Plan from the training cases. Of the others, only the size of the validation list counts."""
    plan = Plan(dict(settings))
    work_per_second = hardware.work_per_second(settings["iterations"] is None)
    _plan_classes(plan, survey)
    plan_pieces(plan, survey)
    plan_intensity(plan, survey)
    spacings = _plan_geometry(plan, survey)
    minutes = settings["minutes"] or LONGEST_DEFAULT_MINUTES
    work_per_second *= plan_network(plan, minutes, work_per_second)
    plan_patch(plan, survey, spacings, minutes, work_per_second, hardware.fitting_voxels(len(plan.settings["classes"])))
    plan_symmetry(plan, survey)
    steps_per_minute = 60 * work_per_second / (plan.settings["batch_size"] * math.prod(plan.settings["patch_size"]))
    steps = _plan_budget(plan, steps_per_minute)
    _plan_stages(plan, survey, steps)
    plan_sliding_windows(plan, survey, steps)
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
    if (regions := survey.regions(classes)) or plan.settings["regions"]:
        plan.settings["regions"] = None  # those that were given are among them
        plan.choose("regions", regions, "classes that overlap, each with its values in a prediction")


def _plan_geometry(plan: Plan, survey: Survey) -> np.ndarray:
    """Returns each training scan's spacing."""
    images = [record.image for record in survey.training]
    known = [image.spacing for image in images if image.spacing is not None]
    if known:
        plan.choose("geometry", "world", "scans are turned to the nearest right-anterior-superior axes")
        assumed = plan.choose("assumed_spacing", np.median(known, 0), "the median, for files that store none")
    else:
        plan.choose("geometry", "stored", "the files store no geometry, so their axes are taken as they come")
        coarseness = np.median([image.coarseness for image in images], 0).round()
        reason = "from how fast the scans change along each axis"
        assumed = plan.choose("assumed_spacing", np.where(coarseness >= THICK, coarseness, 1.0), reason)
    plan.choose("oblique_axis", survey.oblique_axis, "if slices are oblique, the axis that they are all turned to")
    return np.array([assumed if image.spacing is None else image.spacing for image in images])


def _plan_budget(plan: Plan, steps_per_minute: float) -> float:
    """Returns the expected number of steps."""
    if plan.settings["iterations"] is None:
        minutes = math.ceil(DEFAULT_STEPS / steps_per_minute)
        reason = f"about {DEFAULT_STEPS:,} steps on this hardware, but no more than {LONGEST_DEFAULT_MINUTES} minutes"
        return float(steps_per_minute * plan.choose("minutes", min(minutes, LONGEST_DEFAULT_MINUTES), reason))
    return float(plan.choose("iterations", None, ""))


def _plan_stages(plan: Plan, survey: Survey, steps: float) -> None:
    settings = plan.settings
    # Only the bank lets the teachers fill in the scans that are partly drawn.
    has_bank = "bank_stream" in closure(settings, ["pseudo_labels"])
    to_fill = has_bank and not all(record.is_whole for record in survey.records["labeled"])
    if not ((survey.records["unlabeled"] or to_fill) and settings["self_training"]):
        settings["pretrain_share"] = None
        plan.choose("pretrain_share", 1.0, "training uses the labels alone")
    elif settings["pretrain_iterations"] is None or settings["pretrain_share"] == 1:
        reason = "of the budget, on the labels alone, to give the teachers a fair start"
        plan.choose("pretrain_share", round(float(np.clip(PRETRAIN_STEPS / steps, *PRETRAIN_SHARE)), 2), reason)
    else:
        plan.choose("pretrain_iterations", None, "")
