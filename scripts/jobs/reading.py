"""From a job's config to its cases. Every job finds and reads its data through these."""

from typing import Any

from ..cohort.cases import Case, Cohort
from ..cohort.layouts import find_images, read_cohort
from ..cohort.options import DataOptions
from ..cohort.summary import describe_passed_over
from ..cohort.survey import OnRead, Survey, survey_dataset
from ..config.layering import Config, read_yaml
from .evaluate import evaluate_files


def _training_options(config: Config) -> DataOptions:
    earlier = read_yaml(config["init"] / "configs" / "inference.yaml") if config.get("init") else {}
    return DataOptions.from_config(config | {"earlier_classes": earlier.get("classes")})


def find_cases(config: Config) -> Cohort:
    """The cases in `dataset_dir`, by a training config."""
    return read_cohort(_training_options(config))


def survey_cases(config: Config, on_read: OnRead | None = None) -> Survey:
    """The same cases, each read and checked."""
    return survey_dataset(_training_options(config), on_read)


def scans_to_predict(config: Config) -> list[Case]:
    """The scans in `dataset_dir`, by a model's inference config. The other files there are named."""
    cases, passed_over = find_images(DataOptions.from_config(config))
    for line in describe_passed_over(passed_over):
        print(line)
    return cases


def score_files(config: Config) -> dict[str, Any]:
    """The scores of `predictions_dir` against `labels_dir`, by an evaluation config."""
    references = DataOptions.from_config(config | {"dataset_dir": config["labels_dir"]})
    return evaluate_files(config["predictions_dir"], references, config["output_dir"], config["units"])
