"""Configs as plain dictionaries: layering overlays and overrides, and checking the result."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from .. import CONFIGS
from ..errors import InputError, unknown
from ..files import write_text
from . import table
from .migrations import current_config, current_overrides
from .table import HOUSEKEEPING, INHERITED, SETTINGS
from .values import checked

Config = dict[str, Any]

_CHOICES = ("preset", "method", "variant")
_COPY_PASTE_METHODS = ("dcp", "bcp", "supervised")  # every other method is a rival
_BUDGETS = {"minutes", "iterations"}
_JOBS = {"train": "train", "inference": "predict", "evaluate": "evaluate"}  # by the name of their config
_ANY_BUNDLE = ("imports", "initialize", "finalize")


def read_yaml(path: Path) -> Config:
    try:
        content = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot be read as YAML or JSON ({error}).") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form `setting: value`.")
    return content


def to_yaml(content: Config) -> str:
    plain = {key: str(value) if isinstance(value, Path) else value for key, value in content.items()}
    return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100)


def write_yaml(path: Path, config: Config) -> None:
    write_text(path, to_yaml(config))


def shipped(*names: str) -> Config:
    """The bundle's own configs, laid one over another, with the default of each setting that they leave out."""
    config: Config = {}
    for name in names:
        config |= read_yaml(CONFIGS / f"{name}.yaml")
        config = with_defaults(config, _JOBS.get(name, ""))
    return config


def stored_config(path: Path) -> Config:
    """A config that a run or an exported bundle holds, in today's form."""
    return current_config(read_yaml(path))


def with_defaults(config: Config, job: str) -> Config:
    return config | {name: value for name, value in table.defaults(job).items() if name not in config}


def references(value: Any) -> set[str]:
    """The top-level ids that a config value refers to."""
    return set(re.findall(r"[@%](\w+)", repr(value)))


def closure(config: Config, names: Iterable[str]) -> Config:
    """The entries `names`, and all that they refer to, however indirectly."""
    found: Config = {}
    waiting = set(names)
    while waiting:
        found |= {name: value for name, value in config.items() if name in waiting}
        waiting = (references(found) & config.keys()) - found.keys()
    return found


def changes(before: Config, after: Config, prefix: str = "") -> Config:
    """The overrides that turn `before` into `after`, each as deep as it can go."""
    found: Config = {}
    for key, new in after.items():
        old = before.get(key)
        if (
            isinstance(old, dict)
            and isinstance(new, dict)
            and key not in SETTINGS
            and old.keys() <= new.keys()
            and old.get("_target_") == new.get("_target_")
        ):
            found |= changes(old, new, f"{prefix}{key}::")
        elif key not in before or old != new:
            found[prefix + key] = new
    return found


def with_files(overrides: Config) -> Config:
    """`overrides` laid over the overlay files that its `config_file` names."""
    files = overrides.get("config_file") or []
    merged: Config = {}
    for file in (Path(str(name)).absolute() for name in (files if isinstance(files, list | tuple) else [files])):
        merged |= read_yaml(file)
        sys.path.append(str(file.parent))  # so that a `_target_` may name a module beside the overlay
    if overrides.keys() & _BUDGETS:
        merged = {key: value for key, value in merged.items() if key not in _BUDGETS}
    return merged | {key: value for key, value in overrides.items() if key != "config_file"}


def override(config: Config, overrides: Mapping[str, Any]) -> Config:
    """A checked copy of `config` with `overrides` applied. An id may be nested, as in `mixer::first`."""
    overrides = current_overrides(overrides)
    result = deepcopy(config)
    problems = []
    used = references([config, overrides])
    for name, value in overrides.items():
        top = _parts(name)[0]
        if top not in config and top not in used and top not in _ANY_BUNDLE:
            problems.append(unknown("setting", top, config, table.OTHER_WORDS))
            continue
        try:
            _assign(result, name, deepcopy(value))
        except (LookupError, TypeError, ValueError, AttributeError):
            problems.append(f"{name!r} leads to nothing in {top}, which is {config.get(top)!r}.")
    for name, setting in SETTINGS.items():
        if name not in result:
            continue
        if result[name] in (None, "null") and setting.default is None:
            result[name] = None
            continue
        try:
            result[name] = checked(name, result[name], setting.type)
        except InputError as error:
            problems += error.args
    if problems:
        raise InputError(*problems)
    return result


def _unplanned() -> Config:
    """train.yaml with the defaults filled in, and None for each setting that is left to the plan."""
    config = shipped("train")
    for name, default in table.defaults("train").items():
        if config[name] in (f"$@plan.{name}", f"$@defaults.{name}"):
            config[name] = default
    return config


def lookup(config: Config, name: str) -> Any:
    """The value of an id, which may be nested. If there is none, it is `...`."""
    value: Any = config
    try:
        for part in _parts(name):
            value = value[int(part) if isinstance(value, list) else part]
    except (LookupError, TypeError, ValueError):
        return ...
    return value


def as_stored(value: Any) -> Any:
    """`value` as it will be read back from a run's record."""
    return json.loads(json.dumps(value, default=str))


def _parts(name: str) -> list[str]:
    return re.split("::|#", name.removeprefix("+"))


def _assign(config: Any, name: str, value: Any) -> None:
    *parents, last = _parts(name)
    for part in parents:
        config = config[int(part) if isinstance(config, list) else part]
    key = int(last) if isinstance(config, list) else last
    if isinstance(value, str) and parents:  # what YAML and the command line leave as text
        value = {"true": True, "false": False, "null": None}.get(value, value)
        value = float(value) if re.fullmatch(r"[-+]?[\d.]+e[-+]?\d+", str(value)) else value
    if name.startswith("+"):
        value = config[key] | value if isinstance(value, dict) else config[key] + value
    config[key] = value


def _overlays(choices: Config) -> Iterable[Config]:
    preset = choices["preset"]
    method = choices["method"]
    if preset:
        yield shipped("variants/paper")
        yield shipped(f"presets/{preset}")
    overlay = shipped(f"methods/{method}")
    yield shipped("rivals") | overlay if "recipe" in references(overlay) else overlay
    yield from map(read_yaml, CONFIGS.glob(f"presets/{preset}+{method}.yaml"))
    yield from (shipped(f"variants/{name}") for name in choices["variant"] if not (preset and name == "paper"))
    if (preset or "paper" in choices["variant"]) and method not in _COPY_PASTE_METHODS:
        yield shipped("rivals+paper")


def _inherited(model: Path) -> Config:
    if not (model / "models" / "model.pt").is_file():
        raise InputError(f"init is {model}, which has no models/model.pt. Give a finished run or an exported bundle.")
    earlier = stored_config(model / "configs" / "inference.yaml")
    inherited = closure(earlier, ["network_def", *INHERITED])
    return {name: value for name, value in inherited.items() if name not in ("classes", "regions", "label_scheme")}


def training_config(overrides: Config) -> tuple[Config, Config]:
    """The config of a training run before planning, and the settings that identify the run.

    Later layers win: train.yaml, the preset, the method, the variants, the model of `init`, overlay files, overrides.
    """
    overrides = with_files(overrides)
    defaults = override(_unplanned(), {name: overrides[name] for name in _CHOICES if name in overrides})
    for overlay in _overlays(defaults):
        defaults = override(defaults, overlay)
    if overrides.get("init") not in (None, "null"):
        defaults = override(defaults, _inherited(checked("init", overrides["init"], SETTINGS["init"].type)))
    config = override(defaults, overrides)
    if config["minutes"] is not None and overrides.get("iterations") is None:
        config["iterations"] = None  # a budget in minutes replaces a preset's steps
    if config["minutes"] is not None and config["iterations"] is not None:
        raise InputError("minutes and iterations are both given. Choose one budget.")
    if (config["pretrain_iterations"] or 0) > (config["iterations"] or float("inf")):
        raise InputError("pretrain_iterations is more than iterations, which covers both stages together.")
    if config["log_pseudo_dice"] and "recipe" in references(config["method_def"]):
        raise InputError(f"log_pseudo_dice scores teachers, and {config['method']} has none.")
    given = {name: config[name] for name in _CHOICES} | changes(defaults, config)
    identity = {name: value for name, value in given.items() if name not in HOUSEKEEPING}
    return config, as_stored(identity)


def require(config: Config, *names: str) -> None:
    if missing := [name for name in names if config[name] is None]:
        raise InputError(*(f"{name} is not set. Give it as --{name} PATH." for name in missing))
