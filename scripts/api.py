"""The jobs. The command and `python -m monai.bundle run` both end up here.

Arguments are named as the configs' ids, and `settings` takes any other id. Each job imports only what it
uses, and raises `InputError` for anything that its caller can put right.
"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .config.layering import Config, override, read_yaml, require, shipped, training_config, with_files
from .config.table import SETTINGS, defaults
from .config.values import COUNT, INDEX, checked, flag, path
from .errors import InputError

if TYPE_CHECKING:
    from .cohort.cases import Cohort
    from .model.run import RunFolder

Location = str | PathLike[str]


def _given(settings: Config, **named: Any) -> Config:
    return settings | {name: value for name, value in named.items() if value is not None}


def check(dataset_dir: Location | None = None, output_dir: Location | None = None, **settings: Any) -> None:
    """Print the cohort in `dataset_dir` and its plan, and draw a contact sheet in `output_dir`."""
    from .jobs.check import check_cohort

    config, _ = training_config(_given(settings, dataset_dir=dataset_dir, output_dir=output_dir))
    require(config, "dataset_dir", "output_dir")
    check_cohort(config)


def train(dataset_dir: Location | None = None, output_dir: Location | None = None, **settings: Any) -> Path:
    """Train on `dataset_dir`, or resume doing so, in the run folder `output_dir`. Returns that folder."""
    config, given = training_config(_given(settings, dataset_dir=dataset_dir, output_dir=output_dir))
    require(config, "dataset_dir", "output_dir")
    from .jobs.train import run_training

    return run_training(config, given)


def predict(
    bundle_root: Location | Sequence[Location] | None = None,
    dataset_dir: Location | None = None,
    output_dir: Location | None = None,
    **settings: Any,
) -> list[Path]:
    """Segment the scans in `dataset_dir` with a model, or a list of them as an ensemble. Returns the label maps."""
    from .jobs.reading import scans_to_predict
    from .model.run import model_config

    if isinstance(bundle_root, list | tuple) and bundle_root:
        bundle_root, *others = bundle_root
        settings = _given(settings, other_models=others or None)
    settings = _given(settings, bundle_root=bundle_root, dataset_dir=dataset_dir, output_dir=output_dir)
    config = model_config(with_files(settings))
    require(config, "dataset_dir", "output_dir")
    cases = scans_to_predict(config)
    from .jobs.predict import predict_cases

    return predict_cases(config, cases)


def evaluate(
    predictions_dir: Location | None = None,
    labels_dir: Location | None = None,
    output_dir: Location | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Score `predictions_dir` against `labels_dir`, into `output_dir`. Returns the summary.

    With no `predictions_dir`, the scans in `dataset_dir` are first predicted, as by `predict`.
    """
    from .jobs.reading import score_files
    from .scoring.trained_on import describe_trained_on

    settings = _given(settings, predictions_dir=predictions_dir, labels_dir=labels_dir, output_dir=output_dir)
    overrides = with_files(settings)
    own = shipped("evaluate")
    if overrides.get("predictions_dir") is None and overrides.get("dataset_dir") is not None:
        config = override(own, {name: value for name, value in overrides.items() if name in own})
        require(config, "output_dir")
        predictions = config["output_dir"] / "predictions"
        for_model = {name: value for name, value in overrides.items() if name not in own or name in defaults("predict")}
        predict(**for_model | {"output_dir": predictions})
        config |= {"predictions_dir": predictions, "labels_dir": config["labels_dir"] or config["dataset_dir"]}
    else:
        config = override(own, overrides)
    require(config, "predictions_dir", "labels_dir", "output_dir")
    summary = score_files(config)
    for warning in describe_trained_on(config["predictions_dir"], config["output_dir"]):
        print(warning)
    return summary


def measure(
    dataset_dir: Location,
    output_dir: Location,
    model: Location | Sequence[Location] | None = None,
    marks: Location | None = None,
    **settings: Any,
) -> Path:
    """Give each scan its best mask, and write volumes.csv and review.html into `output_dir`. Returns the table.

    `model` predicts the scans that have no label or correction, and a list of models is an ensemble.
    `marks` is a file that review.html has saved.
    """
    from .jobs.measure import measure_cohort

    models = [model] if isinstance(model, str | PathLike) else list(model or [])
    settings = with_files(settings) | {"dataset_dir": dataset_dir, "output_dir": output_dir}
    return measure_cohort(settings, models, None if marks is None else checked("marks", marks, path))


def report(run: Location, dataset_dir: Location | None = None) -> Path:
    """Write the run's report.html, finished or not. `dataset_dir` says where its scans are, if they have moved."""
    from .report.page import write_report

    folder = _run_folder(run)
    return write_report(folder, _cohort(folder, dataset_dir))


def suggest(
    run: Location, dataset_dir: Location | None = None, drafts: int = 5, slices: int | None = None, **settings: Any
) -> Path:
    """Rank the unlabelled scans of the run, or of `dataset_dir`, and draft the top few labels. Returns the table.

    With `slices`, it drafts that many slices, three crossing ones in each scan, in place of whole labels.
    Before there is a model, it names a first set of slices. `run` is then the folder that the table goes to, or the
    data itself if `dataset_dir` is not given.
    """
    slices = None if slices is None else checked("slices", slices, COUNT)
    if slices and not _has_model(checked("run", run, path)):
        return _first_slices(run, dataset_dir, slices, settings)
    from .jobs.predict import load_segmenter
    from .jobs.suggest import suggest_labels

    folder = _run_folder(run)
    drafts = checked("drafts", drafts, INDEX)
    segmenter = load_segmenter(with_files(settings) | {"bundle_root": folder.path})
    return suggest_labels(segmenter, _cohort(folder, dataset_dir), folder.path, drafts, slices)


def _has_model(folder: Path) -> bool:
    return (folder / "run.json").exists() or (folder / "models" / "model.pt").exists()


def _first_slices(run: Location, dataset_dir: Location | None, slices: int, settings: Config) -> Path:
    from .jobs.first_slices import suggest_first_slices
    from .jobs.reading import survey_cases

    data, out = (run, "dcpseg-suggestions") if dataset_dir is None else (dataset_dir, run)
    config, _ = training_config(settings | {"dataset_dir": data, "output_dir": out})
    return suggest_first_slices(survey_cases(config), config["output_dir"], slices)


def export(
    run: Location, output_dir: Location, onnx: bool = False, url: str | None = None, keep_names: bool = False
) -> Path:
    """Write the run's model as a bundle and as its zip. `url` is the folder in which its models will be hosted."""
    from .jobs.export import export_bundle

    out = checked("output_dir", output_dir, path)
    return export_bundle(
        _run_folder(run), out, checked("onnx", onnx, flag), url and str(url), checked("keep_names", keep_names, flag)
    )


def _run_folder(run: Location) -> "RunFolder":
    from .model.run import RunFolder

    folder = RunFolder(checked("run", run, path))
    if not folder.record_file.exists():
        raise InputError(f"{folder.path}: is not a run, as it has no run.json. Give the folder that `train` wrote.")
    folder.record()
    return folder


def _cohort(run: "RunFolder", dataset_dir: Location | None) -> "Cohort":
    from .jobs.reading import find_cases

    if dataset_dir is None:
        return run.cohort()
    given = {name: value for name, value in run.record()["settings"].items() if name in SETTINGS}
    reading = {name: value for name, value in run.cohort().reading.items() if name in ("label_grid", "nifti_form")}
    plan = read_yaml(run.plan)
    planned = {name: plan[name] for name in ("classes", "regions", "channel_suffixes") if plan.get(name)}
    return find_cases(
        override(defaults("train"), given | reading | planned | {"dataset_dir": dataset_dir, "init": None})
    )
