"""dcpseg's Python API. The command calls the same functions."""

from dcpseg.scripts import __version__
from dcpseg.scripts.api import check, evaluate, export, measure, predict, report, suggest, train
from dcpseg.scripts.errors import InputError

__all__ = [
    "InputError",
    "__version__",
    "check",
    "evaluate",
    "export",
    "measure",
    "predict",
    "report",
    "suggest",
    "train",
]
