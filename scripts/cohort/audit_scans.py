"""Scans that are no scans, or are unlike the rest of their cohort."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..io.volume import describe
from .options import DataOptions
from .records import Finding, Record, Survey

WRONG_UNIT = 8  # a mistaken unit changes the spacing tenfold at least, and protocols differ by less than this
WRONG_AXIS = 50  # the same for one axis, along which real slices may be twenty times as thick
OTHER_VIEW = 4  # a field of view this many times larger or smaller shows another part of the body
AIR = -500  # Hounsfield units: only air, lung and padding lie below this
TISSUE_WIDTH = 40  # Hounsfield units: soft tissue puts two percent of a scan in so narrow a band, and bone does not
OTHER_OFFSET = 600  # Hounsfield units: more than contrast agent moves soft tissue, and less than the usual 1024
WINDOWED = (-5, 255)  # the range of a CT that has been z-scored, or windowed for display


def channel_problems(survey: Survey) -> Iterator[str]:
    counts = Counter(record.image.channels for record in survey.everything)
    usual = max(counts, key=counts.__getitem__, default=0)
    for record in survey.everything:
        if record.image.channels != usual:
            yield (
                f"{record.case.image[0]}: has {record.image.channels} channels, but most scans have {usual}. "
                "Give every scan the same channels."
            )


def scan_findings(survey: Survey, options: DataOptions) -> Iterator[Finding]:
    for record in survey.everything:
        yield from _content(record)
    yield from _copies(survey.training)
    if options.geometry != "stored":
        yield from _sizes([record for record in survey.everything if record.image.spacing is not None])
    scans = [record for record in survey.everything if not (record.image.constant.any() or record.image.is_mask)]
    kinds = itertools.cycle(options.intensity or [None])
    for channel, kind in zip(range(min((record.image.channels for record in scans), default=0)), kinds, strict=False):
        stored = options.use_channels[channel] if options.use_channels else channel
        if kind in (None, "ct", "range"):  # any other normalises each scan on its own
            yield from _offsets(scans, channel, kind == "ct" or survey.cohort.modalities.get(stored) == "CT")


def _content(record: Record) -> Iterator[Finding]:
    case, image = record.case, record.image
    if image.constant.all():
        text = "is blank" if not image.high.any() else f"holds only the value {image.high[0]:g}"
        yield Finding(case, text, remedy="Export it again, or move it away.")
    elif image.constant.any():
        yield Finding(case, f"channel {', '.join(map(str, np.flatnonzero(image.constant)))} holds one value only")
    if image.copies:
        yield Finding(case, f"{' and '.join(image.copies)}, so a sequence may be missing")
    if image.is_mask:
        yield Finding(case, "is a mask, not a scan", remedy="Move it to labels/, or away.")
    if image.not_finite:
        yield Finding(case, f"{image.not_finite} NaN or infinite voxels take the scan's median")


def _copies(records: list[Record]) -> Iterator[Finding]:
    first: dict[str, Record] = {}
    for record in records:
        original = first.setdefault(record.image_digest, record)
        if original is not record and not record.image.constant.all():
            yield Finding(record.case, f"is a copy of {original.case.image[0]}")


def _sizes(records: list[Record]) -> Iterator[Finding]:
    if len(records) < 2:
        return
    spacings = np.array([record.image.spacing for record in records])
    views = spacings * [record.image.shape for record in records]
    usual_spacing = np.exp(np.median(np.log(spacings), 0))
    usual_view = np.exp(np.median(np.log(views), 0))
    for record, spacing, view in zip(records, spacings, views, strict=True):
        finer, smaller = np.log(usual_spacing / spacing), np.log(usual_view / view)
        if abs(smaller).max() < np.log(OTHER_VIEW):
            continue
        text = (
            f"covers {describe(view.round(3))} mm in voxels of {describe(spacing)} mm, "
            f"but most scans cover about {describe(usual_view.round(1))} mm"
        )
        absurd = abs(finer.mean()) >= np.log(WRONG_UNIT) or abs(finer).max() >= np.log(WRONG_AXIS)
        yield Finding(record.case, text, remedy="Correct the spacing or the unit in its header." if absurd else "")


def _tissue_level(percentiles: np.ndarray) -> float:
    """The brightest narrow peak of a CT's histogram, which is soft tissue; NaN if there is none."""
    narrow = np.flatnonzero(percentiles[2:] - percentiles[:-2] <= TISSUE_WIDTH)
    return float(percentiles[narrow[-1] + 1]) if len(narrow) else np.nan


def _offsets(records: list[Record], channel: int, declared: bool) -> Iterator[Finding]:
    """All scans of a CT cohort share one window, so one that is stored on another scale would be clipped flat."""
    with_air = np.mean([record.image.low[channel] < AIR for record in records]) >= 0.5
    if not (declared or with_air or all(record.image.modality == "CT" for record in records)):
        return
    levels = [_tissue_level(record.image.percentiles[channel]) for record in records]
    usual = statistics.median_low([level for level in levels if not np.isnan(level)] or [np.nan])
    if not declared and not abs(usual) < OTHER_OFFSET:
        return
    for record, level in zip(records, levels, strict=True):
        low, high = record.image.low[channel], record.image.high[channel]
        if level > usual + OTHER_OFFSET or high < usual - OTHER_OFFSET:
            text = f"its soft tissue lies near {level:.0f}, but that of the other CT scans near {usual:.0f}"
        elif with_air and WINDOWED[0] <= low <= high <= WINDOWED[1]:
            text = f"its values run from {low:.3g} to {high:.3g}, but the other scans are CT in Hounsfield units"
        else:
            continue
        yield Finding(record.case, text, remedy="Convert it to their scale, or the CT window will clip it flat.")
