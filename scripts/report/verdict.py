"""In plain words: what was measured of a run, and what was not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..cohort.provenance import CORRECTED, LABEL
from ..config.layering import read_yaml
from ..files import read_csv
from ..model.run import CROSS_VALIDATION, RunFolder
from ..scoring.statistics import case_dice, mean_interval

FEW = 10  # scans, below which a mean score is only a rough idea
USUAL_FOLDS = 3  # each costs a whole training
CROPPED = (
    "Each scan was first cropped to the box around its true label, as the published protocol does. "
    "That tells the model where to look, so these scores are higher than those on new, whole scans will be."
)
_DRAFT_BIAS = "A corrected draft stays close to the model that drew it, so scores against drafts are too high."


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


def crops_by_label(run: RunFolder) -> bool:
    return bool(read_yaml(run.path / "configs" / "inference.yaml").get("crop_to_label"))


def by_reference(use: str, summary: Mapping[str, Any], record: Mapping[str, Any]) -> list[tuple[str, str, Any]]:
    """The scores against labels drawn from nothing, and those against corrected drafts: (source, title, summary)."""
    partly = ", counting only the voxels that are drawn" if "partly_drawn" in summary else ""
    if "by_reference" not in summary:
        return [(LABEL, held_out(use, summary["cases"], record) + partly, summary)]
    kinds = {LABEL: "labels drawn from nothing", CORRECTED: "corrected drafts"}
    return [
        (source, f"{held_out(use, part['cases'], record)}, against {kind}{partly}", part | {"unit": summary["unit"]})
        for source, kind in kinds.items()
        if (part := summary["by_reference"].get(source)) and part["mean"]
    ]


def score_rows(run: RunFolder, use: str, source: str) -> list[dict[str, str]]:
    """The rows of metrics.csv that have a score, against references of this `source`."""
    rows = [row for row in read_csv(run.path / use / "metrics.csv") if row["dice"]]
    return [row for row in rows if (row.get("reference") == CORRECTED) == (source == CORRECTED)]


def caveats(run: RunFolder, source: str) -> list[str]:
    """Why scores against references of this `source` flatter the model."""
    return [*([CROPPED] if crops_by_label(run) else []), *([_DRAFT_BIAS] if source == CORRECTED else [])]


def judge(run: RunFolder, record: Mapping[str, Any], subjects: int) -> Verdict:
    """`subjects` is the number of people with a training label."""
    if not run.model.exists():
        return Verdict(
            "Training has not finished, so accuracy has not been measured.",
            ["The curves show training so far. A falling loss is no sign of accuracy."],
            ["Accuracy. If training has stopped, repeat its command to resume it."],
        )
    headlines = []
    measured = []
    unmeasured = []
    cropped = ", cropped by the true label" if crops_by_label(run) else ""
    scores = [(use, *part) for use, summary in run.summaries().items() for part in by_reference(use, summary, record)]
    for use, source, title, summary in sorted(scores, key=lambda score: score[1] == CORRECTED):
        headlines.append(f"Mean Dice {summary['mean']['dice']:.2f} on {title}{cropped}.")
        remarks = [*_qualifications(run, use, source, summary, record), *caveats(run, source)]
        measured.append(" ".join([headlines[-1], *remarks]))
    if not headlines:
        headlines.append("Accuracy has not been measured. Check each segmentation before you use it.")
        unmeasured.append(
            "Accuracy: every labelled scan was trained on, and a score on those would mean nothing. "
            + _how_to_estimate(subjects)
        )
    for use, summary in run.summaries().items():
        if values := summary.get("values_not_scored"):
            unmeasured.append(f"The values {values} in the {use} labels, which are not among the model's classes.")
        if cases := summary.get("references_from_a_model"):
            unmeasured.append(f"{len(cases)} {use} scans whose label is a model's unedited output.")
    if record.get("iterations") != record.get("pretrain_iterations"):
        advice = " dcpseg compare answers that." if scores or subjects > 1 else ""
        unmeasured.append(f"Whether the unlabelled scans helped.{advice}")
    unmeasured.append("Scans from other scanners, protocols or kinds of patient than these.")
    return Verdict(headlines[0], measured, unmeasured)


def _how_to_estimate(subjects: int) -> str:
    if subjects < 2:
        return "An estimate needs the labels of two people or more. dcpseg suggest drafts the next ones for you."
    return f"To estimate it, repeat the training command with --folds {min(subjects, USUAL_FOLDS)}."


def _qualifications(
    run: RunFolder, use: str, source: str, summary: Mapping[str, Any], record: Mapping[str, Any]
) -> list[str]:
    cases = {row["case"] for row in score_rows(run, use, source)}
    dice = np.ma.masked_invalid(
        [dice for case, dice in case_dice(run.path / use).items() if case in cases]
    ).compressed()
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
