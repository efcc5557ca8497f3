"""The order of planning, and its simpler parts: classes, intensities, geometry and schedule."""

import itertools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cohort.survey import Survey
from ..errors import InputError
from ..io.volume import THICK
from ..labels.pieces import FOREGROUND
from .choices import Plan
from .patch import plan_patch
from .sliding_windows import plan_sliding_windows
from .symmetry import plan_symmetry

if TYPE_CHECKING:
    from ..hardware import Hardware  # planning itself needs no PyTorch

DEFAULT_STEPS = 8000
LONGEST_DEFAULT_MINUTES = 60
PRETRAIN_SHARE = 0.2  # near the papers' own, which lie between an eighth and two sevenths
GAMMA = 0.4, 1.0  # least and most: some change of contrast even in a uniform cohort, and none past recognition
GAMMA_MARGIN = 1.25  # the gap in contrast is an estimate, so the changes reach a little further
# Hounsfield units put air, lung or padding far below zero, and tissue not far above it.
CT_LOWEST = -4200, -500
CT_HIGHEST = -200, 5000
CT_SHARE = 0.8  # of the scans that must look so, as a few may have no air in view
LEAST_WINDOW_MARGIN = 100  # Hounsfield units, so that a uniform structure keeps its surroundings


def make_plan(survey: Survey, settings: dict[str, Any], hardware: "Hardware") -> Plan:
    """Plan from the training cases. Of the others, only the size of the validation list counts."""
    plan = Plan(dict(settings))
    work_per_second = hardware.work_per_second(settings["iterations"] is None)
    _plan_classes(plan, survey)
    _plan_intensity(plan, survey)
    _plan_gamma(plan, survey)
    spacings = _plan_geometry(plan, survey)
    plan_patch(plan, survey, spacings, settings["minutes"] or LONGEST_DEFAULT_MINUTES, work_per_second)
    plan_symmetry(plan, survey)
    steps_per_minute = 60 * work_per_second / (plan.settings["batch_size"] * math.prod(plan.settings["patch_size"]))
    _plan_schedule(plan, survey, steps_per_minute)
    plan_sliding_windows(plan, survey, settings["iterations"] or plan.settings["minutes"] * steps_per_minute)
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

    def whole(value: int) -> bool:
        if value == FOREGROUND:
            seen = [label.whole for label in labels if len(label.structures) > 1 and len(classes) == len(values)]
        else:
            seen = [label.structures[value].whole for label in labels if value in label.structures]
        return len(seen) > 1 and all(seen)

    known = [FOREGROUND, *classes.values()]
    reason = "one piece in every label that has them, and in two at least; 0 is all classes together"
    one_piece = plan.choose("one_piece", list(filter(whole, known)), reason)
    if one_piece != "all" and (stray := set(one_piece) - set(known)):
        raise InputError(f"one_piece names {sorted(stray)}, but the classes are {list(classes.values())}.")


def _plan_intensity(plan: Plan, survey: Survey) -> None:
    images = [record.image for record in survey.training]
    channels = plan.choose("channels", images[0].channels, "in every scan")
    if channels != images[0].channels:
        raise InputError(f"channels is {channels}, but the scans have {images[0].channels}. See use_channels.")
    usual = [f"_{index:04}" for index in range(channels) if channels > 1]
    suffixes = {suffix: index for index, suffix in enumerate(survey.cohort.channel_suffixes or usual)}
    plan.choose("channel_suffixes", suffixes, "endings of a scan's files, if it has several")
    low = np.array([image.low for image in images])
    high = np.array([image.high for image in images])
    like_ct = (low > CT_LOWEST[0]) & (low < CT_LOWEST[1]) & (high > CT_HIGHEST[0]) & (high < CT_HIGHEST[1])
    ct = like_ct.mean(0) >= CT_SHARE
    reason = "CT: air lies far below zero" if ct.any() else "not CT: each scan is clipped and z-scored on its own"
    kinds = plan.choose("intensity", ["ct" if is_ct else "robust" for is_ct in ct], reason)
    seen = [label for label in survey.labels if label.structures]
    first = np.min([label.low for label in seen], 0)
    last = np.max([label.high for label in seen], 0)
    margin = np.maximum((last - first) / 2, LEAST_WINDOW_MARGIN)
    fitted = np.stack([first - margin, last + margin], 1).round().tolist()
    windows = [window if kind == "ct" else None for window, kind in zip(fitted, itertools.cycle(kinds))]
    windows = plan.choose("windows", windows, "for CT, the labelled structures' range and half as much either side")
    for name, given in (("intensity", kinds), ("windows", windows)):
        if len(given) not in (1, channels):
            raise InputError(f"{name} has {len(given)} entries, but the scans have {channels} channels.")


def _plan_gamma(plan: Plan, survey: Survey) -> None:
    """Teachers mislabel scans of a contrast that they have never seen, so the labelled crops are made to show it."""
    uncalibrated = np.resize(plan.settings["intensity"], plan.settings["channels"]) != "ct"
    labeled = np.array([record.image.contrast for record in survey.records["labeled"]])
    gaps = [(np.abs(labeled - record.image.contrast) * uncalibrated).max(1).min() for record in survey.training]
    reason = "changes of contrast wide enough to reach from the labelled scans to 9 in 10 of all"
    plan.choose("gamma", round(float(np.clip(GAMMA_MARGIN * np.percentile(gaps, 90), *GAMMA)), 2), reason)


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
    return np.array([assumed if image.spacing is None else image.spacing for image in images])


def _plan_schedule(plan: Plan, survey: Survey, steps_per_minute: float) -> None:
    settings = plan.settings
    if settings["iterations"] is None:
        minutes = math.ceil(DEFAULT_STEPS / steps_per_minute)
        reason = f"about {DEFAULT_STEPS:,} steps on this hardware, but no more than {LONGEST_DEFAULT_MINUTES} minutes"
        plan.choose("minutes", min(minutes, LONGEST_DEFAULT_MINUTES), reason)
    else:
        plan.choose("iterations", None, "")
    if not (survey.records["unlabeled"] and settings["self_training"]):
        settings["pretrain_share"] = None
        plan.choose("pretrain_share", 1.0, "training uses the labels alone")
    elif settings["pretrain_iterations"] is None or settings["pretrain_share"] == 1:
        reason = "of the budget, on the labels alone, to give the teachers a fair start"
        plan.choose("pretrain_share", PRETRAIN_SHARE, reason)
    else:
        plan.choose("pretrain_iterations", None, "")
