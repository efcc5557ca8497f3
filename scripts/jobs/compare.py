"""Train methods or variants over seeds with one budget, and tabulate their scores against the first."""

import re
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ..cohort.folds import make_folds
from ..config.layering import Config, shipped, training_config
from ..config.table import SETTINGS
from ..config.values import checked, overlay_names
from ..errors import InputError, unknown
from ..files import read_json, write_csv, write_text
from ..model.run import CROSS_VALIDATION
from ..scoring.metrics import METRICS
from ..scoring.statistics import case_scores, mean_interval
from ..tables import markdown_table
from .reading import find_cases, survey_cases
from .train import run_training

DEFAULT_ROWS, DEFAULT_SEEDS = ("supervised", "mean-teacher", "bcp", "dcp"), (0, 1, 2)
_TITLES = {"dice": "Dice (%)", "jaccard": "Jaccard (%)", "hd95": "HD95", "asd": "ASD"}


def parse_row(row: str) -> Config:
    """The settings of a row: a method, variants, `id=value` settings and overlay files, joined by `+`."""
    settings: Config = {}
    for part in row.split("+"):
        name, equals, value = part.partition("=")
        if equals:
            settings[name] = value
        elif part in overlay_names("methods"):
            settings["method"] = part
        elif part in overlay_names("variants"):
            settings.setdefault("variant", []).append(part)
        elif part.endswith(".yaml"):
            settings.setdefault("config_file", []).append(part)
        else:
            raise InputError(unknown("method or variant", part, overlay_names("methods") + overlay_names("variants")))
    return settings


def _combine(shared: Config, row: Config) -> Config:
    """A row's variants and overlay files add to those given for all rows; its other settings replace."""
    settings = shared | row
    for name in {"variant", "config_file"} & shared.keys() & row.keys():
        common = shared[name].split(",") if isinstance(shared[name], str) else shared[name]
        settings[name] = [*common, *row[name]]
    return settings


def _rows(methods: str | None, table: str | None) -> list[str] | None:
    tables = shipped("tables")
    if table and methods:
        raise InputError("give either methods or table, not both.")
    if table and table not in tables:
        raise InputError(unknown("table", table, tables))
    return tables[table] if table else _items(methods)


def _items(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip(" '\"") for item in str(text).strip("[]").split(",")]


def _scored_on(config: Config) -> tuple[str, int | None]:
    """The held-out cases to compare on, and the number of folds if that takes cross-validation."""
    cohort = find_cases(config)
    held_out = [use for use in ("test", "validation") if any(case.label for case in cohort.groups()[use])]
    if held_out and not config["folds"]:
        return held_out[0], None
    survey = survey_cases(config)
    if survey.problems:
        raise InputError(*survey.problems)
    return CROSS_VALIDATION, len(make_folds(survey, config["folds"]))


def run_comparison(methods: str | None, table: str | None, seeds: str | None, settings: Config) -> None:
    if "seed" in settings:
        raise InputError("compare takes --seeds, such as --seeds 0,1,2, in place of --seed.")
    rows, config = _rows(methods, table), training_config(settings)[0]
    numbers = [checked("each of seeds", seed, SETTINGS["seed"].type) for seed in _items(seeds) or []]
    for row in rows or []:  # every fault shows before any training
        training_config(_combine(settings, parse_row(row)))
    use, folds = _scored_on(config)
    if folds:  # each row and seed is many runs, so the default asks only whether the unlabelled scans help
        rows, numbers, settings = rows or ["supervised", "dcp"], numbers or [0], settings | {"folds": folds}
    elif use == "validation":  # cases that score the models must not choose them too
        settings = settings | {"validations": 0}
    recipes = {row: _combine(settings, parse_row(row)) for row in rows or DEFAULT_ROWS}
    numbers = list(dict.fromkeys(numbers or DEFAULT_SEEDS))
    print(f"{len(recipes) * len(numbers) * (1 + (folds or 0))} runs, each with the whole budget.")
    out = config["output_dir"]
    shared = {"cache_dir": config["cache_dir"] or out / ".cache", "pretraining_dir": out / "pretraining"}
    folders: dict[str, list[Path]] = defaultdict(list)
    for seed in numbers:
        for row, recipe in recipes.items():
            print(f"\n== {row}, seed {seed} ==")
            run = out / re.sub(r"[^\w+=.-]|^\.", "_", row) / f"seed-{seed}"
            run_training(*training_config(recipe | shared | {"seed": seed, "output_dir": run}))
            folders[row].append(run / use)
    shutil.rmtree(out / ".cache", ignore_errors=True)
    write_table(folders, out)


def write_table(folders: dict[str, list[Path]], out: Path) -> None:
    """Mean and standard deviation over seeds; the difference is paired by case, after averaging the seeds."""
    by_case = {row: np.mean([[*case_scores(run).values()] for run in runs], 0) for row, runs in folders.items()}
    first, records = next(iter(folders)), []
    for row, runs in folders.items():
        means = [read_json(folder / "summary.json")["mean"] for folder in runs]
        record: dict[str, Any] = {"method": row, "seeds": len(runs)}
        for index, metric in enumerate(METRICS):
            scores = [mean[metric] for mean in means]
            interval = mean_interval((by_case[row] - by_case[first])[:, index]) if row != first else [None] * 3
            record[metric] = float(np.mean(scores))
            record[f"{metric}_sd"] = float(np.std(scores, ddof=1)) if len(scores) > 1 else None
            record |= {f"{metric}_{end}": x for end, x in zip(("difference", "low", "high"), interval, strict=True)}
        records.append(record)
    write_csv(out / "table.csv", records, list(records[0]))
    lines = [[record["method"], *(_cell(record, metric) for metric in METRICS)] for record in records]
    summary = read_json(folders[first][0] / "summary.json")
    seeds = len(folders[first])
    spread = f"Mean ± standard deviation over {seeds} seeds" if seeds > 1 else "One seed"
    text = markdown_table([["Method", *_TITLES.values()], *lines]) + (
        f"\n{spread}. In brackets: the difference from the first "
        f"row, with its 95% interval, paired over {summary['cases']} {folders[first][0].name} cases. "
        f"Distances are in {summary['unit']}.\n"
    )
    if first == "supervised" and "dcp" in folders:
        text += f"\n{_answer(records[list(folders).index('dcp')])}\n"
    write_text(out / "table.md", text)
    print(f"\n{text}")


def _answer(record: dict[str, Any]) -> str:
    low, high = record["dice_low"], record["dice_high"]
    answer = "These cases cannot tell" if low is None or low <= 0 <= high else "Yes" if low > 0 else "No"
    change = f"{100 * record['dice_difference']:+.1f}"
    return f"Did the unlabelled scans help? {answer}: with them, Dice changes by {change} points."


def _cell(record: dict[str, Any], metric: str) -> str:
    scale = 100 if metric in METRICS[:2] else 1
    mean, sd, difference, low, high = (
        None if (value := record[metric + end]) is None else scale * value
        for end in ("", "_sd", "_difference", "_low", "_high")
    )
    interval = "" if low is None else f"; {low:+.2f} to {high:+.2f}"
    return (
        f"{mean:.2f}"
        + ("" if sd is None else f" ± {sd:.2f}")
        + ("" if difference is None else f" ({difference:+.2f}{interval})")
    )
