"""Train methods or variants over seeds with one budget, and tabulate their scores against the first."""

import csv
import re
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from .. import api
from ..data.layouts import find_cohort
from ..errors import InputError, unknown
from ..files import read_json, write_csv, write_text
from ..schema import SCHEMA, overlay_names
from ..settings import Config, shipped, training_config
from .metrics import METRICS
from .tables import markdown_table

DEFAULT_ROWS = "supervised,mean-teacher,bcp,dcp"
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


def run_comparison(methods: str | None, table: str | None, seeds: str, settings: Config) -> None:
    tables = shipped("tables")
    if table and methods:
        raise InputError("give either methods or table, not both.")
    if table and table not in tables:
        raise InputError(unknown("table", table, tables))
    if "seed" in settings:
        raise InputError("compare takes --seeds, such as --seeds 0,1,2, in place of --seed.")
    rows = (
        tables[table] if table else [row.strip(" '\"") for row in str(methods or DEFAULT_ROWS).strip("[]").split(",")]
    )
    try:
        numbers = list(dict.fromkeys(SCHEMA["seed"](seed) for seed in str(seeds).strip("[]").split(",")))
    except ValueError as error:
        raise InputError(f"each of seeds {error}") from error
    recipes = {row: _combine(settings, parse_row(row)) for row in rows}
    config, *_ = [training_config(recipe)[0] for recipe in recipes.values()]  # every fault shows before any training
    cohort = find_cohort(config["dataset_dir"], config["labeled"], config["splits_dir"])
    use = next((use for use in ("test", "validation") if any(case.label for case in cohort.groups()[use])), None)
    if use is None:
        raise InputError(
            *cohort.problems, f"{config['dataset_dir']}: has no labelled test or validation cases to score."
        )
    out = config["output_dir"]
    shared = {"cache_dir": config["cache_dir"] or out / ".cache", "pretraining_dir": out / "pretraining"}
    folders: dict[str, list[Path]] = defaultdict(list)
    for seed in numbers:
        for row, recipe in recipes.items():
            print(f"\n== {row}, seed {seed} ==")
            run = out / re.sub(r"[^\w+=.-]|^\.", "_", row) / f"seed-{seed}"
            folders[row].append(api.train(**recipe | shared | {"seed": seed, "output_dir": run}) / use)
    shutil.rmtree(out / ".cache", ignore_errors=True)
    write_table(folders, out)


def case_scores(folder: Path) -> np.ndarray:
    """(case, metric): each case's mean over the classes that it or its prediction has."""
    cases = defaultdict(list)
    with (folder / "metrics.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            cases[row["case"]].append([float(row[metric] or "nan") for metric in METRICS])
    return np.array([np.ma.masked_invalid(scores).mean(0).filled(np.nan) for scores in cases.values()])


def paired_interval(differences: np.ndarray) -> tuple[float, float | None, float | None]:
    """The mean of paired differences, and its 95% confidence interval by Student's t."""
    differences = differences[~np.isnan(differences)]
    mean = float(differences.mean())
    if len(differences) < 2:
        return mean, None, None
    half = float(stats.t.ppf(0.975, len(differences) - 1) * differences.std(ddof=1) / np.sqrt(len(differences)))
    return mean, mean - half, mean + half


def write_table(folders: dict[str, list[Path]], out: Path) -> None:
    """Mean and standard deviation over seeds; the difference is paired by case, after averaging the seeds."""
    by_case = {row: np.mean([case_scores(folder) for folder in runs], 0) for row, runs in folders.items()}
    first, records = next(iter(folders)), []
    for row, runs in folders.items():
        means = [read_json(folder / "summary.json")["mean"] for folder in runs]
        record: dict[str, Any] = {"method": row, "seeds": len(runs)}
        for index, metric in enumerate(METRICS):
            scores = [mean[metric] for mean in means]
            interval = paired_interval((by_case[row] - by_case[first])[:, index]) if row != first else [None] * 3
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
    write_text(out / "table.md", text)
    print(f"\n{text}")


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
