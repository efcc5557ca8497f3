"""Configs, overlays and flags of earlier releases, in today's form. migrations.yaml is the table.

What is already in today's form passes through unchanged, and nothing is rewritten on disk.
"""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from .table import SETTINGS

_TABLE = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
_TRAINER = "train::trainer"


def current_config(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A whole config, for training or for inference."""
    config = dict(stored)
    if "evaluator" in config and "preprocessor" not in config:
        config |= _TABLE["format_1_inference"] | {"preprocessor": config["preprocessing"]}
    config = current_overrides(config)
    return config | {name: deepcopy(value) for name, value in _TABLE["new_ids"].items() if name not in config}


def current_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Ids, which may be nested, with their values."""
    current: dict[str, Any] = {}
    for name, value in overrides.items():
        if name in SETTINGS:  # it may hold the user's own text
            current[name] = value
            continue
        name = str(name)
        value = _renamed(value) if name.endswith("_target_") else _current_value(value)
        current[_moved(name)] = value
        current |= _split_trainer(name.replace("#", "::"), value)
    return current


def _renamed(target: Any) -> Any:
    for package in ("", "dcpseg."):
        for old, new in _TABLE["targets"].items():
            if f"{target}.".startswith(f"{package}{old}."):
                return target.replace(old, new, 1)
    return target


def _current_value(value: Any) -> Any:
    """A copy of `value`, with today's targets, arguments and expressions."""
    if isinstance(value, list):
        return [_current_value(item) for item in value]
    if isinstance(value, str) and value.startswith("$"):
        for old, new in _TABLE["expressions"].items():
            value = value.replace(old, new)
    if not isinstance(value, dict):
        return value
    value = {key: _current_value(item) for key, item in value.items()}
    if "_target_" in value:
        value["_target_"] = _renamed(value["_target_"])
        target = str(value["_target_"]).removeprefix("dcpseg.")
        for argument in _TABLE["dropped_arguments"].get(target, []):
            value.pop(argument, None)
        for argument, reference in _TABLE["added_arguments"].get(target, {}).items():
            value.setdefault(argument, reference)
    return value


def _moved(name: str) -> str:
    """The id `name`; or its new place, if it leads through an argument that the trainer gave up."""
    merge = "+" if name.startswith("+") else ""
    path = name.removeprefix("+").replace("#", "::")
    for argument, place in _TABLE["trainer_arguments"].items():
        old = f"{_TRAINER}::{argument}"
        if f"{path}::".startswith(f"{old}::"):
            return merge + place + path.removeprefix(old)
    return name


def _split_trainer(name: str, value: Any) -> dict[str, Any]:
    """If `value` holds the trainer, take out the arguments that it gave up, and return the ids that now have them."""
    if name == "train" and isinstance(value, dict):
        name = _TRAINER
        value = value.get("trainer")
    if name.removeprefix("+") != _TRAINER or not isinstance(value, dict):
        return {}
    if "_target_" in value and not str(value["_target_"]).endswith(".MethodTrainer"):
        return {}  # the user's own trainer
    moved = {place: value.pop(old) for old, place in _TABLE["trainer_arguments"].items() if old in value}
    if name.startswith("+") or "method" in value:
        return moved
    value["method"] = "@method_def"
    parts = deepcopy(_TABLE["trainer_parts"])
    for place, argument in moved.items():
        part, key = place.split("::")
        parts[part][key] = argument
    return dict(parts)
