"""In plain words: what was measured of a run, and what was not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..model.run import CROSS_VALIDATION, RunFolder
from ..scoring.statistics import case_dice, mean_interval

FEW = 10  # scans, below which a mean score is only a rough idea


@dataclass(frozen=True)
class Verdict:
    """The top of the report: its one-line result, and sentences on what was and was not measured."""

    headline: str
    measured: list[str]
    unmeasured: list[str]


def held_out(use: str, cases: int, record: Mapping[str, Any]) -> str:
    """Which scans a score is of. It names none, so a model card can say it too."""
    scans = f"{cases} {'labelled' if use == CROSS_VALIDATION else use} scan{'s' * (cases != 1)}"
    if use == CROSS_VALIDATION:
        return f"{scans}, by {record.get('folds', 'K')}-fold cross-validation"
    chose = use == "validation" and "chosen_step" in record
    return f"{scans} that {'chose the model' if chose else 'the model never saw'}"


def judge(run: RunFolder, record: Mapping[str, Any]) -> Verdict:
    if not run.model.exists():
        return Verdict(
            "Training has not finished, so accuracy has not been measured.",
            ["The curves show training so far. A falling loss is no sign of accuracy."],
            ["Accuracy. If training has stopped, repeat its command to resume it."],
        )
    headlines = []
    measured = []
    unmeasured = []
    for use, summary in run.summaries().items():
        headlines.append(f"Mean Dice {summary['mean']['dice']:.2f} on {held_out(use, summary['cases'], record)}.")
        measured.append(" ".join([headlines[-1], *_qualifications(run, use, summary, record)]))
    if not headlines:
        headlines.append("Accuracy has not been measured. Check each segmentation before you use it.")
        unmeasured.append(
            "Accuracy: every labelled scan was trained on, and a score on those would mean nothing. "
            "To estimate it, repeat the training command with --folds K, for K from 2 to the number of labelled scans."
        )
    if record.get("iterations") != record.get("pretrain_iterations"):
        unmeasured.append("Whether the unlabelled scans helped. dcpseg compare answers that.")
    unmeasured.append("Scans from other scanners, protocols or kinds of patient than these.")
    return Verdict(headlines[0], measured, unmeasured)


def _qualifications(run: RunFolder, use: str, summary: Mapping[str, Any], record: Mapping[str, Any]) -> list[str]:
    dice = np.ma.masked_invalid([*case_dice(run.path / use).values()]).compressed()
    _, low, high = mean_interval(dice)
    remarks = [f"The worst scan scores {dice.min():.2f}."]
    if low is not None and high is not None:
        remarks.append(f"The mean's 95% interval is {max(low, 0):.2f} to {min(high, 1):.2f}.")
    if len(dice) < FEW:
        remarks.append("So few scans give only a rough idea.")
    if missed := sum(entry["missed"] for entry in summary["classes"].values()):
        remarks.append(f"Structures missed altogether: {missed}.")
    if use == CROSS_VALIDATION:
        remarks.append("Each scan was scored by a model trained without it, on fewer labels than the final model.")
    elif use == "validation" and "chosen_step" in record:
        remarks.append("As these scans chose the model, the score is a little too high.")
    return remarks
