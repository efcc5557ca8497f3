"""The run folder: what it holds, and whether a command may go on with it. docs/runs.md lists its files."""

import platform
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .. import __version__
from ..cohort.audit_leaks import trained_identities
from ..cohort.cases import Cohort
from ..cohort.layouts import find_cohort
from ..cohort.naming import RUN_RECORD
from ..cohort.subjects import subject_key
from ..cohort.summary import cohort_table
from ..cohort.survey import Survey
from ..config.layering import (
    Config,
    as_stored,
    closure,
    lookup,
    override,
    shipped,
    stored_config,
    to_yaml,
    with_defaults,
    write_yaml,
)
from ..config.table import HOUSEKEEPING, SETTINGS
from ..errors import InputError
from ..files import digest, locked, read_json, write_json, write_text
from ..planning import Plan
from .archives import unpacked
from .migrations import FORMAT, check_format, current_settings

CROSS_VALIDATION = "cross-validation"
PREVIEW = "preview"
EARLIER = "earlier"  # the models from before the run was extended
_OURS = (
    *("configs", "models", "logs", "cache", "test", "validation", "folds", CROSS_VALIDATION, PREVIEW, EARLIER),
    *("checkpoint.pt", "datalist.json", "report.html"),
)
_CACHED = re.compile(r"[0-9a-f]{32}(\.[a-z]+)*\.npy")  # how `pipeline.cache` names its files


class RunFolder:
    """An exported bundle has the same `models` and `configs/inference.yaml`, and none of the rest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record_file = path / RUN_RECORD
        self.datalist = path / "datalist.json"
        self.train_config = path / "configs" / "train.yaml"
        self.plan = path / "configs" / "plan.yaml"
        self.checkpoint = path / "checkpoint.pt"
        self.cache = path / "cache"
        self.model = path / "models" / "model.pt"
        self.last = path / "models" / "last.pt"
        self.unfinished = path / "models" / "unfinished.pt"
        self.profile = path / "models" / "cohort.json"
        self.report = path / "report.html"

    @property
    def was_stopped(self) -> bool:
        """Whether Ctrl-C has left weights that can predict, and training has not finished since."""
        return self.unfinished.exists() and not self.model.exists()

    @property
    def weights(self) -> Path:
        """The file to predict with: the model, or the latest weights of a run that was stopped."""
        return self.unfinished if self.was_stopped else self.model

    def model_name(self) -> str:
        """How tables name the model: by its folder, and by a digest that tells one training from another."""
        state = ", unfinished" if self.was_stopped else ""
        return f"{self.path.resolve().name} ({digest(self.weights)[:8]}{state})"

    def fold(self, number: int, count: int) -> Path:
        return self.path / "folds" / f"{number}-of-{count}"

    def summary(self, use: str) -> dict[str, Any] | None:
        file = self.path / use / "summary.json"
        return dict(read_json(file)) if file.exists() else None

    def summaries(self) -> dict[str, dict[str, Any]]:
        """The held-out scores that the run has, the most trustworthy first."""
        return {use: found for use in ("test", CROSS_VALIDATION, "validation") if (found := self.summary(use))}

    def cohort(self) -> Cohort:
        return find_cohort(self.datalist)

    def scans(self, use: str) -> set[str]:
        """The digests of the run's "labeled" or "unlabeled" scans."""
        return {content.split()[0] for _, content in self.record()["cases"][use]}

    def seen_scans(self) -> set[str]:
        """The scans and subjects that the model was trained on, in this run or in those it started from."""
        if not self.record_file.exists():
            return set()
        record = self.record()
        subjects = record["trained_on"] if "trained_on" in record else self._listed_subjects()
        return {*self.scans("labeled"), *self.scans("unlabeled"), *subjects, *record.get("seen_before", [])}

    def _listed_subjects(self) -> list[str]:
        """For a run that recorded no subjects: those that its datalist gives or names."""
        cohort = self.cohort()
        return [f"subject {subject_key(case.subject)}" for case in (*cohort.labeled, *cohort.unlabeled) if case.subject]

    def record(self) -> dict[str, Any]:
        try:
            record = read_json(self.record_file)
            check_format(record["format"], self.record_file)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{self.record_file}: damaged, or not written by dcpseg.") from error
        return dict(record)

    @property
    def begun(self) -> bool:
        """Whether the folder holds any training that a fresh start would lose."""
        return self.record_file.exists() and (self.checkpoint.exists() or self.model.exists())

    def check_settings(self, given: Config, config: Config, may_extend: bool = False) -> None:
        """Refuse a folder with other people's files, or with a run that was begun with other settings.

        `given` is how `config` differs from the defaults. With `may_extend`, a larger budget is no other setting.
        """
        if self.record_file.exists():
            before = current_settings(self.record(), given)
            if self.begun:
                larger = self.larger_budget(config) if may_extend else None
                self._refuse(
                    f"{name} was {before.get(name, 'not given')}, but is now {given.get(name, 'not given')}"
                    for name in before | given
                    if name != larger
                    if before.get(name, ...) != given.get(name, ...) and not self._has_same_value(name, config)
                )
        elif self.path.is_file() or any((self.path / name).exists() for name in _OURS):
            raise InputError(f"{self.path}: is not a run, and has files that one would overwrite. Choose a new folder.")

    def larger_budget(self, config: Config) -> str | None:
        """The budget's name, if `config` has more of it than the run was begun with."""
        saved = stored_config(self.train_config)
        return next((name for name in ("minutes", "iterations") if 0 < (saved[name] or 0) < (config[name] or 0)), None)

    def _has_same_value(self, name: str, config: Config) -> bool:
        """A repeated command has, even if the default that it was measured against has changed since."""
        saved = lookup(stored_config(self.train_config), name)
        return saved is not ... and as_stored(saved) == as_stored(lookup(config, name))

    def check_cases(self, survey: Survey) -> None:
        def differences(use: str, before: list[list[str]], now: list[list[str]]) -> Iterator[str]:
            if [content for _, content in before] != [content for _, content in now]:
                old, new = ({entry[0]: entry[1] for entry in entries} for entries in (before, now))
                changed = [
                    f"{name} ({'new' if name not in old else 'gone' if name not in new else 'changed'})"
                    for name in old | new
                    if old.get(name) != new.get(name)
                ]
                more = f" and {len(changed) - 5} more" if len(changed) > 5 else ""
                yield f"the {use} cases differ: {', '.join(changed[:5]) or 'in their order'}{more}"

        before = self.record()["cases"]
        self._refuse(text for use, now in _contents(survey).items() for text in differences(use, before[use], now))

    def _refuse(self, differences: Iterator[str]) -> None:
        if found := list(differences):
            state = "a finished" if self.model.exists() else "an unfinished"
            raise InputError(
                f"{self.path} holds {state} run that differs from this one: {'; '.join(found)}. "
                "Repeat its settings and data, or choose a new folder."
            )

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.path, "training")

    def start(self, plan: Plan, given: Config, survey: Survey, hardware: str) -> None:
        config = plan.settings
        libraries = {name: version(name) for name in ("torch", "monai", "pytorch-ignite", "numpy", "scipy")}
        record = {
            "format": FORMAT,
            "seed": config["seed"],
            "settings": given,
            "versions": {"dcpseg": __version__, "python": platform.python_version(), **libraries},
            "hardware": hardware,
            "cohort": cohort_table(survey),
            "cases": _contents(survey),
            "trained_on": sorted(trained_identities(survey)),
            "seen_before": sorted(RunFolder(config["init"]).seen_scans()) if config["init"] else [],
            "started_from": config["init"] and digest(RunFolder(config["init"]).model),
        }
        write_json(self.record_file, record)
        write_json(self.datalist, survey.cohort.datalist())
        write_yaml(self.train_config, config)
        template = shipped("inference")
        own = HOUSEKEEPING | {"run", "precision", "preprocessing"}
        inference = template | {name: config[name] for name in (template.keys() & config.keys()) - own}
        inference["preprocessor"] = config["preprocessing"]
        write_yaml(self.path / "configs" / "inference.yaml", inference | _helpers(inference, config))
        entries = (f"# {plan.reasons[name]}\n{_entry(name, value)}" for name, value in plan.values.items())
        write_text(self.plan, "\n".join(entries))

    def saved_config(self, config: Config) -> Config:
        """The config that the run began with, with the housekeeping of `config` and any setting newer than the run.

        No object comes from `config`, so the run keeps its own parts whatever the shipped ones have become.
        """
        settings = {name: value for name, value in config.items() if name in SETTINGS}
        housekeeping = {name: value for name, value in settings.items() if name in HOUSEKEEPING}
        return override(settings | stored_config(self.train_config) | housekeeping, {})

    def update_record(self, **fields: Any) -> None:
        write_json(self.record_file, self.record() | fields)

    def remove_cache(self) -> None:
        """Remove the preprocessed volumes, and nothing else that the folder may hold."""
        if self.cache.is_symlink() or not self.cache.is_dir():
            return
        for file in self.cache.iterdir():
            if _CACHED.fullmatch(file.name):
                file.unlink()
        with suppress(OSError):  # it is not empty
            self.cache.rmdir()


def _contents(survey: Survey) -> dict[str, list[list[str]]]:
    return {use: [[r.case.name, r.content] for r in records] for use, records in survey.records.items()}


def _entry(name: str, value: Any) -> str:
    return to_yaml({name: value, "_": []}).removesuffix("_: []\n")  # the extra list keeps the block style


def _helpers(inference: Config, config: Config) -> Config:
    """Ids that a user's `network_def` refers to, and that only the training config has."""
    return {name: value for name, value in closure(config, ["network_def"]).items() if name not in inference}


def model_config(overrides: Config) -> Config:
    """The inference config of the model in `bundle_root`, with `overrides`."""
    root = SETTINGS["bundle_root"].type(overrides.get("bundle_root", "."))
    if root.suffix.lower() == ".zip" and root.is_file():
        root = unpacked(root)
    run = RunFolder(root)
    if run.record_file.exists():
        run.record()
        if not run.weights.exists():
            raise InputError(f"{root}: this run has not finished. Repeat its training command to resume it.")
    elif not run.model.exists():
        raise InputError(f"{root}: has no models/model.pt. Give a run or an exported bundle as the model.")
    config = with_defaults(stored_config(root / "configs" / "inference.yaml"), "predict")
    if "window_stride" in overrides and config.get("whole_scans"):  # a stride asks for windows
        config["whole_scans"] = False
    return override(config, overrides | {"bundle_root": root})
