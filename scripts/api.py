"""The jobs. The command and `python -m monai.bundle run` both end up here.

Each takes config ids as keywords, and imports only what it uses.
"""

from pathlib import Path
from typing import Any

from .settings import override, require, shipped, training_config, with_files


def check(**overrides: Any) -> None:
    """Print the cohort in `dataset_dir` and its plan, and draw a contact sheet in `output_dir`."""
    from .results.check import check_cohort

    config, _ = training_config(overrides)
    require(config, "dataset_dir", "output_dir")
    check_cohort(config)


def train(**overrides: Any) -> Path:
    """Train on `dataset_dir`, or resume doing so, in the run folder `output_dir`. Returns that folder."""
    config, given = training_config(overrides)
    require(config, "dataset_dir", "output_dir")
    from .engine.training import run_training

    run_training(config, given)
    return Path(config["output_dir"])


def predict(**overrides: Any) -> list[Path]:
    """Segment the scans in `dataset_dir` with the model in `bundle_root`. Returns the files written."""
    from .data.layouts import find_images
    from .engine.run import model_config

    config = model_config(with_files(overrides))
    require(config, "dataset_dir", "output_dir")
    cases = find_images(config["dataset_dir"], list(config["channel_suffixes"]))
    from .engine.predictor import predict_cases

    return predict_cases(config, cases)


def evaluate(**overrides: Any) -> dict[str, Any]:
    """Score `predictions_dir` against `labels_dir`, into `output_dir`. Returns the summary.

    With no `predictions_dir`, the scans in `dataset_dir` are first predicted, as by `predict`.
    """
    from .results.evaluate import evaluate_files

    overrides, own = with_files(overrides), shipped("evaluate")
    if overrides.get("predictions_dir") is None and overrides.get("dataset_dir") is not None:
        config = override(own, {name: value for name, value in overrides.items() if name in own})
        require(config, "output_dir")
        predictions = config["output_dir"] / "predictions"
        for_model = {name: value for name, value in overrides.items() if name not in ("labels_dir", "units")}
        predict(**for_model | {"output_dir": predictions})
        config |= {"predictions_dir": predictions, "labels_dir": config["labels_dir"] or config["dataset_dir"]}
    else:
        config = override(own, overrides)
    require(config, "predictions_dir", "labels_dir", "output_dir")
    return evaluate_files(config["predictions_dir"], config["labels_dir"], config["output_dir"], config["units"])
