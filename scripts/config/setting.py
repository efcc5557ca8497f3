"""How a setting is declared. Validation, the defaults, `--help` and the settings page all follow from this."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from .values import Convert, is_literal

TRAIN = ("train",)  # `check` and `compare` take the same settings
PREDICT = ("predict",)  # and so does `suggest`
EVALUATE = ("evaluate",)


@dataclass(frozen=True)
class Setting:
    """One flat id of the configs.

    Args:
        name: the id, which is also the flag and the Python keyword.
        type: checks and converts a value; see `values`.
        default: as a config would write it. If it is None, users may give null too.
        help: for the settings page, in Markdown. `--help` shows the first sentence.
        jobs: the jobs that take it, such as `TRAIN + PREDICT`. A run hands its value on to prediction.
        planned: the plan chooses it unless it is given.
        inherited: it gives the weights their meaning, so a run that starts from a model takes it over.
        housekeeping: it does not shape the model. It may change when a run is resumed, and is not handed on.
    """

    name: str
    type: Convert
    default: Any
    help: str
    _: KW_ONLY
    jobs: tuple[str, ...] = TRAIN
    planned: bool = False
    inherited: bool = False
    housekeeping: bool = False

    @property
    def is_literal(self) -> bool:
        """Whether its value is the user's own text, in which no number or expression may be read."""
        return is_literal(self.type)


@dataclass(frozen=True)
class Section:
    """Settings that share a heading on the settings page."""

    title: str
    settings: Sequence[Setting]
    introduction: str = ""
