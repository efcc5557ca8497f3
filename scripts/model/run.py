"""The run folder: what it holds, and how to read it. docs/runs.md lists its files."""

import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from ..cohort.cases import Cohort
from ..cohort.layouts import find_cohort
from ..cohort.naming import RUN_RECORD
from ..cohort.subjects import subject_key
from ..config.layering import (
    Config,
    override,
    stored_config,
    with_defaults,
)
from ..config.table import HOUSEKEEPING, SETTINGS
from ..errors import InputError
from ..files import digest, locked, read_json, write_json
from .archives import unpacked
from .migrations import check_format

CROSS_VALIDATION = "cross-validation"
PREVIEW = "preview"
EARLIER = "earlier"  # the models from before the run was extended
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
        if not self.record_file.exists():  # an exported bundle has them sealed
            sealed = self.model.with_name("seen.json")
            return set(read_json(sealed)) if sealed.exists() else set()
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

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.path, "training")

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
