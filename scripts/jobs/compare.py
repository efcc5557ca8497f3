"""Train methods or variants over seeds with one budget, and tabulate their scores against the first."""

import gc
import re
import shutil
from collections import defaultdict
from pathlib import Path

from ..cohort.folds import make_folds
from ..cohort.options import DataOptions
from ..cohort.survey import Survey
from ..config.layering import Config, shipped, training_config
from ..config.table import SETTINGS
from ..config.values import checked, overlay_names
from ..errors import InputError, unknown
from ..model.run import CROSS_VALIDATION
from ..report.comparison import write_table
from .reading import find_cases, survey_cases
from .train import run_training

DEFAULT_ROWS = ("supervised", "mean-teacher", "bcp", "dcp")
DEFAULT_SEEDS = (0, 1, 2)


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


class _Surveys:
    """Reads the scans once for all the runs that read them in the same way."""

    def __init__(self) -> None:
        self._surveys: dict[str, Survey] = {}

    def __call__(self, config: Config) -> Survey:
        key = repr(DataOptions.from_config(config))
        if key not in self._surveys:
            self._surveys[key] = survey_cases(config)
        return self._surveys[key]


def _scored_on(config: Config, surveys: _Surveys) -> tuple[str, int | None]:
    """The held-out cases to compare on, and the number of folds if that takes cross-validation."""
    cohort = find_cases(config)
    held_out = [use for use in ("test", "validation") if any(case.label for case in cohort.groups()[use])]
    if held_out and not config["folds"]:
        return held_out[0], None
    survey = surveys(config)
    if survey.problems:
        raise InputError(*survey.problems)
    return CROSS_VALIDATION, len(make_folds(survey, config["folds"]))


def run_comparison(methods: str | None, table: str | None, seeds: str | None, settings: Config) -> None:
    if "seed" in settings:
        raise InputError("compare takes --seeds, such as --seeds 0,1,2, in place of --seed.")
    rows = _rows(methods, table)
    config = training_config(settings)[0]
    numbers = [checked("each of seeds", seed, SETTINGS["seed"].type) for seed in _items(seeds) or []]
    for row in rows or []:  # every fault shows before any training
        training_config(_combine(settings, parse_row(row)))
    surveys = _Surveys()
    use, folds = _scored_on(config, surveys)
    if folds:  # each row and seed is many runs, so the default asks only whether the unlabelled scans help
        rows = rows or ["supervised", "dcp"]
        numbers = numbers or [0]
        settings = settings | {"folds": folds}
    elif use == "validation":  # cases that score the models must not choose them too
        settings = settings | {"validations": 0}
    recipes = {row: _combine(settings, parse_row(row)) for row in rows or DEFAULT_ROWS}
    numbers = list(dict.fromkeys(numbers or DEFAULT_SEEDS))
    print(f"{len(recipes) * len(numbers) * (1 + (folds or 0))} runs, each with the whole budget.")
    runs = _train_all(recipes, numbers, config["output_dir"], config["cache_dir"], surveys)
    write_table({row: [run / use for run in folders] for row, folders in runs.items()}, config["output_dir"])


def _train_all(
    recipes: dict[str, Config], seeds: list[int], out: Path, cache: Path | None, surveys: _Surveys
) -> dict[str, list[Path]]:
    """Each row's runs. They share one cache, and any first stage that they have in common."""
    shared = {"cache_dir": cache or out / ".cache", "pretraining_dir": out / "pretraining"}
    runs: dict[str, list[Path]] = defaultdict(list)
    for seed in seeds:
        for row, recipe in recipes.items():
            print(f"\n== {row}, seed {seed} ==")
            folder = out / re.sub(r"[^\w+=.-]|^\.", "_", row) / f"seed-{seed}"
            settings = recipe | shared | {"seed": seed, "output_dir": folder}
            runs[row].append(run_training(*training_config(settings), may_extend=False, surveyor=surveys))
            gc.collect()  # the trainer is a cycle of references, and holds its networks
    shutil.rmtree(out / ".cache", ignore_errors=True)
    return runs
