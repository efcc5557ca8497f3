"""The prediction job: take a model's config, find the scans, and write their label maps."""

from collections.abc import Sequence
from pathlib import Path

from ..cohort.cases import Case
from ..config.components import Components
from ..config.layering import Config, shipped
from ..errors import naming_memory
from ..inference.segment import Segmenter
from ..model.run import model_config


@naming_memory("predicting")
def predict_cases(config: Config, cases: Sequence[Case]) -> list[Path]:
    """Returns the label maps."""
    components = Components(_on_any_gpu(config), cases=tuple(cases))
    predictor = components["evaluator"]
    with components["hardware"].keeping_freed_memory():
        return list(predictor.run())


def load_segmenter(overrides: Config) -> Segmenter:
    """The model in `bundle_root`, with any `other_models`, ready to segment one scan at a time."""
    segmenter: Segmenter = Components(_on_any_gpu(model_config(overrides)))["segmenter"]
    return segmenter.load()


def _on_any_gpu(config: Config) -> Config:
    """inference.yaml names a real device, as MONAI's hosts need one. Here that default means "auto"."""
    return config | {"device": "auto"} if config["device"] == shipped("inference")["device"] else config
