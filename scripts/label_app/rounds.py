"""A round of training, and the ranking of the unlabelled scans that follows it."""

import time
from typing import Any

from .. import api
from ..config.layering import Config, training_config
from ..config.values import COUNT, POSITIVE, checked
from ..errors import InputError
from ..files import read_csv, read_json, write_json
from ..inference.segment import Segmenter
from ..jobs.first_slices import suggest_first_slices
from ..jobs.predict import load_segmenter
from ..jobs.reading import survey_cases
from ..jobs.suggest import TABLE, suggest_labels
from ..labels.slices import CROSSING
from ..model.run import RunFolder
from .project import Project

DEFAULT_MINUTES = 10.0  # short enough to wait for, between two labels
FIRST_SCANS = 10  # ranked before there is a model: more than a first round needs
_PROGRESS = "training.json"
_BUDGETS = {"minutes": POSITIVE, "iterations": COUNT}


def latest_segmenter(project: Project) -> Segmenter:
    hardware = {name: project.settings[name] for name in ("device", "precision") if name in project.settings}
    return load_segmenter(hardware | {"bundle_root": project.model})


def rank(project: Project) -> None:
    """Before there is a model, the most typical scans come first."""
    cohort = project.cohort()
    if cohort.unlabeled and project.model:
        suggest_labels(latest_segmenter(project), cohort, project.path, drafts=0)
    elif cohort.unlabeled:
        config, _ = training_config(project.training_settings() | {"dataset_dir": project.write_datalist()})
        suggest_first_slices(survey_cases(config), project.path, FIRST_SCANS * CROSSING)


def is_ranked(project: Project) -> bool:
    return (project.path / TABLE).exists()


def waiting(project: Project) -> list[str]:
    """The unlabelled scans, as `suggest` has ranked them. Any that it has not come last."""
    ranked = [row["case"] for row in read_csv(project.path / TABLE)] if is_ranked(project) else []
    places = {name: place for place, name in enumerate(ranked)}
    return sorted((case.name for case in project.cohort().unlabeled), key=lambda name: places.get(name, len(places)))


def budget(project: Project) -> dict[str, float]:
    """What 3D Slicer offers to change before a round."""
    if project.settings.get("iterations"):
        return {"iterations": int(project.settings["iterations"])}
    return {"minutes": float(project.settings.get("minutes") or DEFAULT_MINUTES)}


def train(project: Project, request: Config) -> None:
    """Of the request, only the budget is read, and only as a number: a setting could hold code to run."""
    ((name, usual),) = budget(project).items()
    progress = {"started": time.time()}
    try:
        amount = checked(name, request.get(name, usual), _BUDGETS[name])
        write_json(project.path / _PROGRESS, progress | {name: amount})
        settings = {key: value for key, value in project.training_settings().items() if key not in _BUDGETS}
        api.train(project.write_datalist(), project.next_round(), **settings, **{name: amount})
        rank(project)
    except InputError as error:
        write_json(project.path / _PROGRESS, progress | {"problem": str(error)})
        raise
    write_json(project.path / _PROGRESS, {"total_time": round(time.time() - progress["started"]) or 1})


def statistics(project: Project) -> dict[str, Any]:
    """In MONAI Label's words: 3D Slicer fills one bar by the epochs, here minutes, and one by the best metric."""
    file = project.path / _PROGRESS
    stats = dict(read_json(file)) if file.exists() else {}
    if minutes := stats.get("minutes"):
        stats |= {"epoch": min(round((time.time() - stats["started"]) / 60, 1), minutes), "total_epochs": minutes}
    if project.model and (summaries := RunFolder(project.model).summaries()):
        stats["best_metric"] = next(iter(summaries.values()))["mean"]["dice"] or 0
    return stats
