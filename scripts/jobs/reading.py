"""From a job's config to its cases. Every job finds and reads its data through these."""

from typing import Any

from ..cohort.cases import Case, Cohort
from ..cohort.layouts import find_cohort, find_images
from ..cohort.options import DataOptions
from ..cohort.survey import Survey, survey_dataset
from ..config.layering import Config
from .evaluate import evaluate_files


def find_cases(config: Config) -> Cohort:
    """The cases in `dataset_dir`, by a training config."""
    return find_cohort(config["dataset_dir"], config["labeled"], config["splits_dir"])


def survey_cases(config: Config) -> Survey:
    """The same cases, each read and checked."""
    return survey_dataset(DataOptions.from_config(config))


def scans_to_predict(config: Config) -> list[Case]:
    """The scans in `dataset_dir`, by a model's inference config."""
    return find_images(config["dataset_dir"], list(config["channel_suffixes"]))


def score_files(config: Config) -> dict[str, Any]:
    """The scores of `predictions_dir` against `labels_dir`, by an evaluation config."""
    return evaluate_files(config["predictions_dir"], config["labels_dir"], config["output_dir"], config["units"])
