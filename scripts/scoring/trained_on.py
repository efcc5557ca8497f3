"""Scores of scans whose labels the model learnt from, which say nothing of its accuracy."""

from collections.abc import Iterator
from pathlib import Path

from ..cohort.outputs import CONFIDENCE
from ..cohort.provenance import Written
from ..files import read_csv

TRAINED_ON = "label_trained_on"  # the column of confidence.csv


def describe_trained_on(predictions: Path, scores: Path) -> Iterator[str]:
    """A warning, if the predictions' own table says that any scan in `scores` is such a one."""
    table = predictions / CONFIDENCE
    if not Written.into([predictions]).holds(table):
        return
    scored = {row["case"] for row in read_csv(scores / "metrics.csv")}
    if seen := [row["case"] for row in read_csv(table) if row.get(TRAINED_ON) == "yes" and row["case"] in scored]:
        yield (
            f"The model was trained on the labels of {len(seen)} of these {len(scored)} scans, such as {seen[0]}, "
            "so these scores are no measure of its accuracy."
        )
