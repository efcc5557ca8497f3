"""Planning the channels, their normalisation, and how far their contrast is varied."""

import itertools

import numpy as np

from ..cohort.survey import Survey
from ..errors import InputError
from .choices import Plan

# Hounsfield units put air, lung or padding far below zero, and tissue not far above it.
CT_AIR = -500
CT_TISSUE = -200, 5000
CT_SHARE = 0.8  # of the scans that must look so, as a few may have no air in view
# Without air, a scan shows itself by fat below zero beside soft tissue above. MRI and PET have nothing below zero.
CT_FAT = -200, -40
CT_SOFT_TISSUE = 20, 120
WINDOW_REACH = 200  # Hounsfield units either side of the target's own, as in a radiologist's soft-tissue window
GAMMA = 0.4, 1.0  # least and most: some change of contrast even in a uniform cohort, and none past recognition
GAMMA_MARGIN = 1.25  # the gap in contrast is an estimate, so the changes reach a little further


def plan_intensity(plan: Plan, survey: Survey) -> None:
    channels = _plan_channels(plan, survey)
    ct = [_is_ct(plan, survey, channel) for channel in range(channels)]
    reason = "CT: Hounsfield units are kept" if any(ct) else "not CT: each scan is z-scored on its own"
    kinds = plan.choose("intensity", ["ct" if is_ct else "robust" for is_ct in ct], reason)
    fitted = _windows(plan, survey)
    windows = [window if kind == "ct" else None for window, kind in zip(fitted, itertools.cycle(kinds))]
    windows = plan.choose(
        "windows", windows, "for CT, the range around the labelled structures that keeps its contrast"
    )
    for name, given in (("intensity", kinds), ("windows", windows)):
        if len(given) not in (1, channels):
            raise InputError(f"{name} has {len(given)} entries, but the scans have {channels} channels.")
    _plan_gamma(plan, survey)


def _plan_channels(plan: Plan, survey: Survey) -> int:
    found = survey.training[0].image.channels
    channels = plan.choose("channels", found, "in every scan")
    if channels != found:
        raise InputError(f"channels is {channels}, but the scans have {found}. See use_channels.")
    usual = [f"_{index:04}" for index in range(channels) if channels > 1]
    suffixes = {suffix: index for index, suffix in enumerate(survey.cohort.channel_suffixes or usual)}
    plan.choose("channel_suffixes", suffixes, "endings of a scan's files, if it has several")
    return found


def _is_ct(plan: Plan, survey: Survey, channel: int) -> bool:
    """Whether the channel is in Hounsfield units. A CT that was rescaled to other units is not."""
    images = [record.image for record in survey.training]
    low = np.array([image.low[channel] for image in images])
    high = np.array([image.high[channel] for image in images])
    middle = np.array([image.percentiles[channel, 50] for image in images])
    stored = (plan.settings["use_channels"] or range(channel + 1))[channel]
    declared = survey.cohort.modalities.get(stored, images[0].modality).upper() == "CT"
    with_air = (low < CT_AIR) & _between(high, CT_TISSUE)
    without_air = _between(low, CT_FAT) & _between(middle, CT_SOFT_TISSUE) & (high < CT_TISSUE[1])
    as_declared = declared & (high - low > WINDOW_REACH / 4)
    return bool((with_air | without_air | as_declared).mean() >= CT_SHARE)


def _between(values: np.ndarray, limits: tuple[int, int]) -> np.ndarray:
    return (values > limits[0]) & (values < limits[1])


def _windows(plan: Plan, survey: Survey) -> list[list[float]]:
    """Per channel. Where intensities outside it are clipped and so lost, it holds every structure's whole range."""
    seen = [label for label in survey.labels if label.structures]
    if plan.settings["clip_intensity"]:
        first = np.min([label.low for label in seen], 0)
        last = np.max([label.high for label in seen], 0)
        margin = np.maximum(last - first, WINDOW_REACH) / 2
        return np.stack([first - margin, last + margin], 1).round().tolist()
    values = plan.settings["classes"].values()
    medians = [label.structures[value].median for label in seen for value in values if value in label.structures]
    level = np.percentile(medians, 50, 0, method="lower")  # of a real structure, and not between two
    return np.stack([level - WINDOW_REACH, level + WINDOW_REACH], 1).round().tolist()


def _plan_gamma(plan: Plan, survey: Survey) -> None:
    """Teachers mislabel scans of a contrast that they have never seen, so the labelled crops are made to show it."""
    uncalibrated = np.resize(plan.settings["intensity"], plan.settings["channels"]) != "ct"
    labeled = np.array([record.image.contrast for record in survey.records["labeled"]])
    gaps = [(np.abs(labeled - record.image.contrast) * uncalibrated).max(1).min() for record in survey.training]
    reason = "changes of contrast wide enough to reach from the labelled scans to 9 in 10 of all"
    plan.choose("gamma", round(float(np.clip(GAMMA_MARGIN * np.percentile(gaps, 90), *GAMMA)), 2), reason)
