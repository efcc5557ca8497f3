"""What earlier releases stored, in today's form. Nothing is rewritten on disk."""

from pathlib import Path
from typing import Any

from ..config.layering import Config, shipped
from ..errors import InputError

FORMAT = 2


def check_format(found: Any, path: Path) -> None:
    if found not in range(1, FORMAT + 1):
        raise InputError(f"{path}: has format {found!r}, but this dcpseg reads up to format {FORMAT}. Upgrade dcpseg.")


def current_settings(record: dict[str, Any], given: Config) -> Config:
    """The settings of a run, to compare with `given`. Format 1 never chose its model on the validation list."""
    unchanged = record["format"] == 1 and given.get("validations") == 0
    return dict(record["settings"] | ({"validations": 0} if unchanged else {}))


def current_inference(config: Config) -> Config:
    """Format 1 called the preprocessor `preprocessing`, and had no transforms for MONAI Label and Deploy."""
    if "preprocessor" in config:
        return config
    wiring = ("device", "preprocessing", "dataset", "inferer", "postprocessing", "evaluator")
    kept = {name: value for name, value in config.items() if name not in wiring}
    return shipped("inference") | kept | {"preprocessor": config["preprocessing"]}
