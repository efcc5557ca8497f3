"""Score predictions against references, and write metrics.csv and summary.json."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ..cohort.cases import Case
from ..cohort.coverage import Coverage, coverage_of
from ..cohort.outputs import check_table_is_ours, left_alone
from ..cohort.provenance import CORRECTED, LABEL, PREDICTION, Written
from ..cohort.survey import in_threads
from ..errors import InputError
from ..files import read_json, write_csv, write_json
from ..io.names import printable
from ..io.volume import Volume
from ..labels.overlaps import voxels_by_class
from ..labels.scheme import LabelScheme
from ..labels.slices import is_usual
from ..tables import text_table
from .drawings import lay_together
from .metrics import METRICS, score_classes

Row = dict[str, Any]
Pair = tuple[Case, Case]  # a prediction and its reference
_SCORES = ("case", "class", *METRICS, "unit", "status")
_VOLUMES = ("predicted_ml", "reference_ml", "predicted_voxels", "reference_voxels")
_COLUMNS = [*_SCORES, *_VOLUMES, "reference"]
_NO_SCORE = dict.fromkeys((*METRICS, "unit"))
_NOT_DRAWN = "not drawn"
_SOURCES = {LABEL: "drawn from nothing", CORRECTED: "corrected drafts"}


@dataclass(frozen=True)
class _Scored:
    name: str
    source: str  # of the reference
    classes: dict[int, Row]  # by label value, for those that the prediction or the reference has
    left_out: set[int]  # the values that it has, but that are not to be scored
    is_partial: bool  # whether only a part of the reference is drawn
    slice_evidence: float | None  # None if the reference is empty
    present: set[int]  # the reference's values


def check_folder_is_free(out: Path) -> None:
    """Refuse a folder in which another program has left a metrics.csv or a summary.json."""
    check_table_is_ours(out / "metrics.csv", _COLUMNS, least=len(_SCORES))
    if (summary := out / "summary.json").exists():
        try:
            ours = {"mean", "classes", "cases", "unit"} <= read_json(summary).keys()
        except (ValueError, AttributeError):
            ours = False
        if not ours:
            raise left_alone(summary)


def score_pairs(
    pairs: Sequence[Pair],
    out: Path,
    units: str,
    labels: LabelScheme | None = None,
    names: Mapping[int, str] | None = None,
    extra: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Score each pair, write both files into `out`, print the means, and return the summary.

    Args:
        labels: the model's classes, which alone are scored. Without them, every value is.
        names: by label value, if there are no `labels` to give them.
        extra: further entries for the summary.
    """
    check_folder_is_free(out)
    labels = labels or LabelScheme({})
    names = {**(names or {}), **labels.names}
    scored = _score_all(pairs, units, labels)
    _drop_undrawn_classes(scored, [reference for _, reference in pairs], names)
    # A model's output is no reference. If all are such, the user is comparing two models, and is told so.
    kept = [case for case in scored if case.source != PREDICTION] or scored
    values = sorted({value for case in kept for value, row in case.classes.items() if row["unit"]})
    if not values:
        raise InputError("neither the predictions nor the labels have any foreground, so there is nothing to score.")
    absent = _NO_SCORE | {"status": "absent"}
    rows = [
        {"case": case.name, "class": value, **case.classes.get(value, absent), "reference": case.source}
        for case in kept
        for value in values
    ]
    summary = _summarise(rows, names)
    summary["unit"] = " and ".join(sorted({row["unit"] for row in rows if row["unit"]}))
    summary |= _qualifications(scored, rows) | dict(extra or {})
    write_csv(out / "metrics.csv", rows, _COLUMNS)
    write_json(out / "summary.json", summary)
    print(printable(_describe(summary)))
    return summary


def _score_all(pairs: Sequence[Pair], units: str, labels: LabelScheme) -> list[_Scored]:
    """A mean over only some of the pairs would mislead, so one fault stops all."""
    written = Written.around(reference.label[0] for _, reference in pairs)

    def score(pair: Pair) -> _Scored | InputError:
        try:
            return _score_case(*pair, units, labels, written)
        except InputError as error:
            return error

    results = list(in_threads(score, pairs, "scoring"))
    if problems := [problem for result in results if isinstance(result, InputError) for problem in result.args]:
        raise InputError(*problems)
    scored = [result for result in results if isinstance(result, _Scored)]
    if is_usual([case.slice_evidence for case in scored if case.slice_evidence is not None]):
        for index, (prediction, reference) in enumerate(pairs):
            if scored[index].slice_evidence and not scored[index].is_partial:
                scored[index] = _score_case(prediction, replace(reference, drawn_on="slices"), units, labels, written)
    return scored


def _drop_undrawn_classes(scored: list[_Scored], references: list[Case], names: Mapping[int, str]) -> None:
    classes = {value: names.get(value, f"class {value}") for case in scored for value in case.classes}
    for case, reference in zip(scored, references, strict=True):
        reference.check_drawn(classes | dict(names))
        for value in reference.undrawn_classes(case.present, classes):
            case.classes[value] = _NO_SCORE | {"status": _NOT_DRAWN}


def _score_case(prediction: Case, reference: Case, units: str, labels: LabelScheme, written: Written) -> _Scored:
    stored = replace(reference, image=prediction.label, segments=None)
    if prediction.is_drawn or reference.is_drawn:
        guess, truth = lay_together(prediction, replace(reference, segments=None))
    else:
        guess, truth = _on_one_grid(prediction.read_label(), stored.read_label(), stored)
    source = written.source(truth, reference)
    matched = reference.matched_by_name(truth)
    label = labels.as_trained(matched.data[0])
    # A case with no `segments` is the model's own label map, as it was written.
    overlaps = (
        labels.overlaps if prediction.segments is None else guess.overlaps,
        {} if labels.merged else matched.overlaps,
    )
    coverage = Coverage() if source == PREDICTION else coverage_of(reference, replace(truth, affine=guess.affine))
    predicted = guess.data[0] if coverage.undrawn is None else guess.data[0] * ~coverage.undrawn
    spacing = guess.spacing if units == "mm" else None
    unit = "voxels" if spacing is None else "mm"
    counts = list(map(voxels_by_class, (predicted, label), overlaps))
    left_out = {*counts[0], *counts[1]} - labels.names.keys() if labels.classes else set()
    files = (prediction.label[0], reference.label[0])
    classes = {}
    for value, status, metrics in score_classes(
        predicted, label, np.ones(3) if spacing is None else spacing, files, left_out, coverage.undrawn, overlaps
    ):
        voxels = [count.get(value, 0) for count in counts]
        volumes = dict(zip(_VOLUMES, [*map(guess.millilitres, voxels), *voxels], strict=True))
        classes[value] = {**metrics, "unit": unit, "status": status, **volumes}
    evidence = coverage.evidence if counts[1] else None
    return _Scored(reference.name, source, classes, left_out, coverage.undrawn is not None, evidence, set(counts[1]))


def _on_one_grid(guess: Volume, truth: Volume, reference: Case) -> tuple[Volume, Volume]:
    """Both on the prediction's grid, which grows if 3D Slicer has cropped it, with the better spacing of the two."""
    if guess.cropped and not guess.data.any():
        guess = replace(truth, data=np.zeros_like(truth.data))
    elif guess.cropped and truth.data.any() and truth.on_grid_of(guess) is None:
        if (placed := guess.on_grid_of(truth)) is not None:
            guess = replace(truth, data=placed[None], overlaps=guess.overlaps)
        elif truth.cropped:
            guess = guess.grown_to_hold(truth)
    placed_truth = reference.place(truth, guess)
    # Another program's prediction may have lost the spacing or the unit that the reference's header has.
    lost = guess.spacing is None or np.allclose(guess.spacing, 1) or "unitless" in truth.forms
    if lost and truth.affine is not None and np.array_equal(placed_truth.data, truth.data) and truth.data.any():
        guess = replace(guess, affine=truth.affine)
    return guess, placed_truth


def _summarise(rows: list[Row], names: Mapping[int, str]) -> dict[str, Any]:
    """Means over cases, and then over the classes that any of them has."""
    classes: dict[str, Row] = {}
    for value in sorted({row["class"] for row in rows if row["unit"]}):
        own = [row for row in rows if row["class"] == value]
        counts = Counter(row["status"] for row in own)
        entry: Row = {metric: fmean(row[metric] for row in own if row["unit"]) for metric in METRICS}
        entry |= {status: counts[status] for status in ("scored", "missed", "spurious", "absent")}
        classes[str(value)] = entry | ({"name": names[value]} if value in names else {})
    mean = {metric: fmean(entry[metric] for entry in classes.values()) for metric in METRICS if classes}
    return {"mean": mean, "classes": classes, "cases": len({row["case"] for row in rows})}


def _qualifications(scored: list[_Scored], rows: list[Row]) -> dict[str, Any]:
    """What a reader of the means must know. Each entry is there only if it applies."""
    sources = {row["reference"] for row in rows}
    unfinished = {row["case"] for row in rows if row["status"] == _NOT_DRAWN}
    by_source = {
        source: [row for row in rows if row["reference"] == source] for source in _SOURCES if source in sources
    }
    found = {
        "by_reference": CORRECTED in sources and {source: _summarise(own, {}) for source, own in by_source.items()},
        "agreement_only": sources == {PREDICTION},
        "references_from_a_model": [case.name for case in scored if case.source == PREDICTION],
        "partly_drawn": [case.name for case in scored if case.is_partial or case.name in unfinished],
        "values_not_scored": sorted({value for case in scored for value in case.left_out}),
    }
    return {key: entry for key, entry in found.items() if entry}


def describe_partly_drawn(cases: Sequence[str]) -> str:
    return (
        f"{len(cases)} references are partly drawn, such as {cases[0]}. "
        "Their scores and volumes count the drawn voxels only, and say nothing of the rest."
    )


def _describe(summary: dict[str, Any]) -> str:
    def line(name: str, entry: Row) -> list[str]:
        faults = ", ".join(
            f"{entry[status]} {status}" for status in ("missed", "spurious", "absent") if entry.get(status)
        )
        return [name, *(f"{entry[metric]:.{4 if metric in METRICS[:2] else 2}f}" for metric in METRICS), faults]

    rows = [[f"{summary['cases']} cases", "Dice", "Jaccard", f"HD95 ({summary['unit']})", "ASD", ""]]
    rows += [line(entry.get("name", f"class {value}"), entry) for value, entry in summary["classes"].items()]
    rows.append(line("mean", summary["mean"]))
    for source, part in summary.get("by_reference", {}).items():
        if part["mean"]:
            rows.append(line(f"mean of {part['cases']} {_SOURCES[source]}", part["mean"]))
    lines = [text_table(rows)]
    if "agreement_only" in summary:
        lines.append("Every reference is a model's unedited output, so this is agreement and not accuracy.")
    elif cases := summary.get("references_from_a_model"):
        lines.append(f"Not scored: {len(cases)} references that are a model's unedited output, such as {cases[0]}")
    if cases := summary.get("partly_drawn"):
        lines.append(describe_partly_drawn(cases))
    if values := summary.get("values_not_scored"):
        lines.append(f"Not scored: the values {values}, which are not among the model's classes")
    return "\n".join(lines)
