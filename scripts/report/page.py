"""Gather what a run's folder holds, finished or not, and fill in the page."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.colors import to_hex
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ..cohort.cases import Case, Cohort
from ..cohort.outputs import CONFIDENCE
from ..config.layering import read_yaml
from ..errors import InputError
from ..files import read_csv, write_text
from ..labels.colours import Colour, class_colours
from ..model.run import CROSS_VALIDATION, PREVIEW, RunFolder
from ..scoring.agreement import Agreement
from ..scoring.removed import describe_removed
from ..scoring.statistics import case_dice
from . import figures
from .methods import methods_paragraph
from .pictures import Overlay
from .rounds import describe_rounds
from .verdict import by_reference, judge, score_rows

_CURVES = {
    "Loss. It jumps when self-training begins, which adds a second term.": ["loss"],
    "Dice on the validation scans, at the plan's spacing.": ["validation_dice"],
}
_INNER_CURVES = {
    "The teachers' disagreement, and the threshold above which a sample is hard.": ["disagreement", "threshold"],
    "The share of hard samples, which get the looser of the two pseudo-label rules.": ["hard_share"],
}


def write_report(run: RunFolder, cohort: Cohort) -> Path:
    record = run.record()
    plan = read_yaml(run.plan)
    lines = run.plan.read_text(encoding="utf-8").splitlines()
    reasons = [line.removeprefix("# ") for line in lines if line.startswith("# ")]
    names = {value: name for name, value in plan["classes"].items()}
    by_value = class_colours(names)
    colours = {value: by_value[value] for value in names}
    snapshots = {f.stem.removeprefix("batch-"): dict(np.load(f)) for f in sorted(run.path.glob("logs/batch-*.npz"))}
    paths = {kind: snapshot for kind, snapshot in snapshots.items() if kind != "pretraining"}
    kind = max(snapshots, key=lambda kind: np.count_nonzero(np.diff(snapshots[kind]["real"])), default=None)
    trained = run.cohort()
    events = _events(run.path / "logs")
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("report.html").render(
        name=run.path.name,
        record=record,
        verdict=judge(run, record, subjects=len({case.person for case in trained.labeled})),
        rounds=list(describe_rounds(run, record)),
        methods=run.model.exists() and methods_paragraph(run, record, trained),
        cohort=record.get("cohort") or [["", "scans"], *([use, len(c)] for use, c in record["cases"].items() if c)],
        plan=zip(plan.items(), reasons, strict=False),
        names={str(value): name for value, name in names.items()},
        legend=[(names[value], to_hex(colour)) for value, colour in colours.items()],
        scores=[
            _scores(title, part, score_rows(run, use, source))
            for use, summary in run.summaries().items()
            for source, title, part in by_reference(use, summary, record)
        ],
        removed=list(describe_removed(_confidence_rows(run, record), plan["classes"])),
        overlays=list(_overlays(run, cohort, record, colours)),
        curves=list(_curves(events, _CURVES)),
        inner_curves=list(_curves(events, _INNER_CURVES)),
        batch=kind and (kind, snapshots[kind]["step"], figures.data_url(figures.batch(snapshots[kind], colours))),
        densities=len(paths) == 2 and figures.data_url(figures.densities(paths)),
    )
    write_text(run.report, page)
    print(f"Report: {run.report}")
    return run.report


def _scores(title: str, summary: dict[str, Any], rows: list[dict[str, str]]) -> dict[str, Any]:
    unit = "ml" if all(row.get("predicted_ml") for row in rows) else "voxels"
    for row in rows:
        row |= {side: row.get(f"{side}_{unit}", "") for side in ("predicted", "reference")}
    for value, entry in summary["classes"].items():
        for side in ("predicted", "reference"):
            volumes = [float(row[side]) for row in rows if row["class"] == value and row[side]]
            entry[side] = np.mean(volumes) if volumes else ""
    worst_first = sorted(rows, key=lambda row: float(row["dice"]))
    agreements = list(_agreements(summary["classes"], rows, unit))
    return {"title": title, "summary": summary, "rows": worst_first, "unit": unit, "agreements": agreements}


def _agreements(values: Iterable[str], rows: list[dict[str, str]], unit: str) -> Iterator[tuple[str, Agreement, str]]:
    """Each class's value, agreement and plot. The oldest runs stored no volumes, and have none."""
    for value in values:
        if own := [row for row in rows if row["class"] == value and row["predicted"]]:
            agreement = Agreement.of(own, unit)
            yield value, agreement, figures.data_url(figures.bland_altman(agreement, unit))


def _prediction_folders(run: RunFolder, use: str, record: Mapping[str, Any]) -> list[Path]:
    if use != CROSS_VALIDATION:
        return [run.path / use / "predictions"]
    count = record.get("folds", 0)
    return [run.fold(number + 1, count) / "test" / "predictions" for number in range(count)]


def _confidence_rows(run: RunFolder, record: Mapping[str, Any]) -> list[dict[str, str]]:
    """Of all the predictions that the report draws on."""
    folders = [folder for use in run.summaries() or [PREVIEW] for folder in _prediction_folders(run, use, record)]
    return [row for folder in folders if (folder / CONFIDENCE).exists() for row in read_csv(folder / CONFIDENCE)]


def _overlays(
    run: RunFolder, cohort: Cohort, record: Mapping[str, Any], colours: dict[int, Colour]
) -> Iterator[dict[str, str]]:
    """The best, median and worst held-out scans; with none, unlabelled scans by the model's confidence."""
    use = next(iter(run.summaries()), PREVIEW)
    folders = _prediction_folders(run, use, record)
    cases = cohort.labeled if use == CROSS_VALIDATION else cohort.groups().get(use, cohort.unlabeled)
    if use != PREVIEW:
        scores = case_dice(run.path / use)
        measure = "Dice"
        titles = "Best", "Median", "Worst"
    elif (table := folders[0] / CONFIDENCE).exists():
        scores = {row["case"]: float(row["confidence"]) for row in read_csv(table)}
        measure = "confidence"
        titles = "Most confident", "Median", "Least confident"
    else:
        return
    ranked = sorted((name for name in scores if not np.isnan(scores[name])), key=lambda name: -scores[name])
    picks = {ranked[len(ranked) // 2]: titles[1], ranked[0]: titles[0], ranked[-1]: titles[2]}
    for name in (name for name in ranked if name in picks):
        case = next((case for case in cases if case.name == name), None)
        yield {"title": picks[name], "case": name, "score": f"{measure} {scores[name]:.2f}"} | _picture(
            case, folders, colours
        )


def _picture(case: Case | None, folders: list[Path], colours: dict[int, Colour]) -> dict[str, str]:
    prediction = case and next((folder / case.output for folder in folders if (folder / case.output).exists()), None)
    if not (case and prediction):
        return {"problem": "its scan or its prediction is no longer there."}
    try:
        return {"url": figures.data_url(figures.three_planes(Overlay.of(case, prediction), colours))}
    except InputError as error:
        return {"problem": str(error)}


def _events(logs: Path) -> EventAccumulator | None:
    logging.getLogger("tensorboard").setLevel(logging.ERROR)  # it takes a resumed run for a restart of TensorFlow
    return EventAccumulator(str(logs), size_guidance={"scalars": 0}).Reload() if logs.is_dir() else None


def _curves(events: EventAccumulator | None, captions: Mapping[str, list[str]]) -> Iterator[tuple[str, str]]:
    if events is None:
        return
    for caption, tags in captions.items():
        lines = {tag: events.Scalars(tag) for tag in tags if tag in events.Tags()["scalars"]}
        series = {t: (np.array([e.step for e in line]), np.array([e.value for e in line])) for t, line in lines.items()}
        if series:
            yield caption, figures.data_url(figures.curves(series))
