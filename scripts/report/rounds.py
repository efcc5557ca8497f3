"""A run that started from an earlier model, beside that model."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..cohort.provenance import LABEL
from ..config.layering import read_yaml
from ..files import digest
from ..model.run import CROSS_VALIDATION, RunFolder
from ..scoring.statistics import case_dice, mean_interval
from .verdict import crops_by_label, score_rows


def describe_rounds(run: RunFolder, record: Mapping[str, Any]) -> Iterator[str]:
    start = read_yaml(run.train_config).get("init")
    if not start:
        return
    earlier = RunFolder(Path(start))
    yield f"Training started from the model in {earlier.path.name}."
    if run.summary(CROSS_VALIDATION):
        yield "The folds started from random weights, as the earlier model may have seen their scans."
    if not run.model.exists():
        return
    before, after = _shared_scores(earlier, run, record)
    if not len(before):
        yield (
            "The two rounds are not compared. That needs both runs' folders, the same classes, and test scans that "
            "both were scored on, with labels drawn from nothing."
        )
        return
    change, low, high = mean_interval(after - before)
    interval = "" if low is None else f" (95% interval {low:+.3f} to {high:+.3f})"
    yield (
        f"On the {len(before)} test scan{'s' * (len(before) > 1)} of both rounds, the mean Dice went from "
        f"{before.mean():.3f} to {after.mean():.3f}, a change of {change:+.3f}{interval}."
    )


def _shared_scores(earlier: RunFolder, run: RunFolder, record: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each run's Dice on the scans on which a comparison is fair."""
    both = earlier, run
    is_scored = earlier.record_file.exists() and all(each.summary("test") for each in both)
    is_fair = (
        is_scored
        and earlier.model.exists()
        and record.get("started_from") in (None, digest(earlier.model))  # it may have been extended since
        and read_yaml(earlier.plan)["classes"] == read_yaml(run.plan)["classes"]
        and crops_by_label(earlier) == crops_by_label(run)
    )
    before, after = map(_dice_by_content, both) if is_fair else ({}, {})
    shared = [content for content in before if content in after]
    return np.array([before[content] for content in shared]), np.array([after[content] for content in shared])


def _dice_by_content(run: RunFolder) -> dict[str, float]:
    """By the digests of scan and label, as a case may have been renamed or its label corrected."""
    drawn = {row["case"] for row in score_rows(run, "test", LABEL)}
    dice = case_dice(run.path / "test")
    return {content: dice[name] for name, content in run.record()["cases"]["test"] if name in drawn}
