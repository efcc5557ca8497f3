"""The formats of stored runs and checkpoints. `config.migrations` brings their configs up to date."""

from pathlib import Path
from typing import Any

from ..config.layering import Config
from ..config.migrations import current_overrides
from ..errors import InputError

FORMAT = 3


def check_format(found: Any, path: Path) -> None:
    if found not in range(1, FORMAT + 1):
        raise InputError(f"{path}: has format {found!r}, but this dcpseg reads up to format {FORMAT}. Upgrade dcpseg.")


def current_settings(record: dict[str, Any], given: Config) -> Config:
    """The settings of a run, to compare with `given`. Format 1 never chose its model on the validation list."""
    unchanged = record["format"] == 1 and given.get("validations") == 0
    return current_overrides(record["settings"]) | ({"validations": 0} if unchanged else {})
