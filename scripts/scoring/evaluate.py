"""Pair predictions with references, score them, and write metrics.csv and summary.json."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..cohort.cases import Case, named
from ..cohort.layouts import find_references
from ..cohort.naming import find_scans, pair
from ..cohort.survey import in_threads
from ..errors import InputError
from ..files import write_csv, write_json
from ..io import formats
from ..tables import text_table
from .metrics import METRICS, score_classes

Row = dict[str, Any]
VOLUMES = ("predicted_ml", "reference_ml", "predicted_voxels", "reference_voxels")


def evaluate_files(predictions: Path, labels: Path, out: Path, units: str) -> dict[str, Any]:
    found, references = find_scans(predictions), find_references(labels)
    single = len(found) == len(references) == 1 and any(map(formats.extension, (predictions, labels)))
    matches = {references[0]: found} if single else pair(references, found)
    claims = Counter(scan for scans in matches.values() for scan in scans)
    if unclear := [label for label, scans in matches.items() if len(scans) > 1 or claims[scans[0]] > 1]:
        raise InputError(
            *(
                f"{label.files[0]}: is not one to one with {', '.join(str(s.path) for s in matches[label][:3])}. "
                "Give folders in which each case has one file."
                for label in unclear
            )
        )
    if not matches:
        raise InputError(f"no prediction in {predictions} is named like a label in {labels}.")
    ours = named([Case(scans[0].files, scans[0].files, scans[0].stacked, scans[0].path) for scans in matches.values()])
    pairs = [
        (case, Case(label.files, label.files, label.stacked, name=case.name))
        for case, label in zip(ours, matches, strict=True)
    ]
    unpaired = {
        "predictions_without_label": [str(scan.path) for scan in found if scan not in claims],
        "labels_without_prediction": [str(label.files[0]) for label in references if label not in matches],
    }
    for kind, files in unpaired.items():
        if files:
            print(f"Not scored: {len(files)} {kind.replace('_', ' ')}, such as {files[0]}")
    return score_pairs(sorted(pairs, key=lambda pair: pair[1].name), out, units, extra=unpaired)


def score_pairs(
    pairs: Sequence[tuple[Case, Case]],
    out: Path,
    units: str,
    names: Mapping[int, str] | None = None,
    merge_classes: bool = False,
    extra: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Score (prediction, reference) pairs. A mean over only some of them would mislead, so one fault stops all."""

    def score(pair: tuple[Case, Case]) -> dict[int, Row] | InputError:
        try:
            return _score_case(*pair, units, merge_classes)
        except InputError as error:
            return error

    results = list(in_threads(score, pairs, "scoring"))
    scored = [result for result in results if isinstance(result, dict)]
    if len(scored) < len(results):
        raise InputError(*(problem for result in results if isinstance(result, InputError) for problem in result.args))
    values = sorted({value for case in scored for value in case})
    if not values:
        raise InputError("neither the predictions nor the labels have any foreground, so there is nothing to score.")
    absent = {**dict.fromkeys((*METRICS, "unit")), "status": "absent"}
    rows = [
        {"case": reference.name, "class": value, **case.get(value, absent)}
        for (_, reference), case in zip(pairs, scored, strict=True)
        for value in values
    ]
    classes = {str(value): _summarise([row for row in rows if row["class"] == value]) for value in values}
    for value, name in (names or {}).items():
        classes.get(str(value), {})["name"] = name
    summary = {
        "mean": {metric: float(np.mean([entry[metric] for entry in classes.values()])) for metric in METRICS},
        "classes": classes,
        "cases": len(pairs),
        "unit": " and ".join(sorted({row["unit"] for row in rows if row["unit"]})),
        **(extra or {}),
    }
    write_csv(out / "metrics.csv", rows, ["case", "class", *METRICS, "unit", "status", *VOLUMES])
    write_json(out / "summary.json", summary)
    print(_describe(summary))
    return summary


def _score_case(prediction: Case, reference: Case, units: str, merge_classes: bool) -> dict[int, Row]:
    guess = prediction.read_label()
    truth = replace(reference, image=prediction.label).read_label(guess)
    label = np.minimum(truth.data[0], 1) if merge_classes else truth.data[0]
    spacing = guess.spacing if units == "mm" else None
    unit, steps = ("voxels", np.ones(3)) if spacing is None else ("mm", spacing)
    scores = score_classes(guess.data[0], label, steps, (prediction.label[0], reference.label[0]))

    def volumes(value: int) -> Row:
        counts = [int(np.count_nonzero(array == value)) for array in (guess.data, label)]
        return dict(zip(VOLUMES, [*map(guess.millilitres, counts), *counts], strict=True))

    return {value: {**metrics, "unit": unit, "status": status, **volumes(value)} for value, status, metrics in scores}


def _summarise(rows: list[Row]) -> Row:
    counts = Counter(row["status"] for row in rows)
    means = {metric: float(np.mean([row[metric] for row in rows if row["unit"]])) for metric in METRICS}
    return means | {status: counts[status] for status in ("scored", "missed", "spurious", "absent")}


def _describe(summary: dict[str, Any]) -> str:
    def line(name: str, entry: Row) -> list[str]:
        faults = ", ".join(
            f"{entry[status]} {status}" for status in ("missed", "spurious", "absent") if entry.get(status)
        )
        return [name, *(f"{entry[metric]:.{4 if metric in METRICS[:2] else 2}f}" for metric in METRICS), faults]

    header = [f"{summary['cases']} cases", "Dice", "Jaccard", f"HD95 ({summary['unit']})", "ASD", ""]
    lines = [line(entry.get("name", f"class {value}"), entry) for value, entry in summary["classes"].items()]
    return text_table([header, *lines, line("mean", summary["mean"])])
