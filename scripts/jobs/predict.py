"""The prediction job: take a model's config, find the scans, and write their label maps."""

from collections.abc import Sequence
from pathlib import Path

from ..cohort.cases import Case
from ..config.components import Components
from ..config.layering import Config
from ..errors import naming_memory
from ..inference.segment import Segmenter
from ..model.run import model_config


@naming_memory("predicting")
def predict_cases(config: Config, cases: Sequence[Case]) -> list[Path]:
    """Returns the label maps."""
    components = Components(config, cases=tuple(cases))
    predictor = components["evaluator"]
    with components["hardware"].keeping_freed_memory():
        return list(predictor.run())


def load_segmenter(overrides: Config) -> Segmenter:
    """The model in `bundle_root`, with any `other_models`, ready to segment one scan at a time."""
    segmenter: Segmenter = Components(model_config(overrides))["segmenter"]
    return segmenter.load()
