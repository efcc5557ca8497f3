"""Where the configs call back into the package: their `run` entry, and train.yaml's `defaults` and `plan`."""

import inspect
import sys
from pathlib import Path
from types import SimpleNamespace

from monai.bundle import ConfigParser

from . import api
from .cohort.cases import Cohort
from .cohort.survey import Survey
from .config import table
from .config.layering import Config, changes, override, shipped, training_config
from .config.migrations import current_config
from .errors import InputError, exit_with_message
from .hardware import find_hardware
from .jobs.assembly import plan_training, run_inputs
from .jobs.reading import survey_cases

_CONFIGS = {"train": ["train"], "predict": ["inference"], "evaluate": ["inference", "evaluate"]}
# What inference.yaml does not say of a plan, for inspecting the bundle without any data.
_STAND_IN = {"iterations": 1, "batch_size": 4, "gamma": 0.0, "mirror_axes": [], "turn_plane": []}


def run(job: str) -> None:
    """Hand `python -m monai.bundle run` over to the same job as the command."""
    overrides = _overrides(job)
    if job != "train" and (root := _bundle_root()):
        overrides.setdefault("bundle_root", root)
    with exit_with_message():
        getattr(api, job)(**overrides)


def defaults() -> SimpleNamespace:
    """The default of each training setting.

    train.yaml refers to these where a preset or a method may set another value. A value that is given
    then always differs from the file's, and so wins, even if it equals the default.
    """
    return SimpleNamespace(**override(table.defaults("train"), {}))


def plan() -> SimpleNamespace:
    """The plan and the cases, for a program that takes `train::trainer` or another id without `run`.

    With no `dataset_dir` there are no cases, and the plan is that of inference.yaml, so that MONAI can
    inspect the bundle.
    """
    config, _ = training_config(_overrides("train"))
    if (config["method"], config["preset"], config["variant"]) != ("dcp", None, []):
        raise InputError("method, preset and variant take effect through `run`. Use it, or a run's saved configs.")
    hardware = find_hardware(config["device"], config["precision"])
    if config["dataset_dir"] is None:
        survey = Survey(Cohort(), {use: [] for use in Cohort().groups()})
        stand_in = shipped("inference") | _STAND_IN
        config = {name: stand_in.get(name) if value is None else value for name, value in config.items()}
    else:
        survey = survey_cases(config)
        config = plan_training(config, survey, hardware).settings
    return run_inputs(config | {"output_dir": config["output_dir"] or Path("runs")}, survey, hardware)


def _calling_parser() -> ConfigParser:
    """The parser that is building this component.

    MONAI shows a component only the ids that it names. That is too little to refuse a misspelt override,
    or to apply `--method`, and no public call gives the whole config.
    """
    variables = (value for entry in inspect.stack(0) for value in entry.frame.f_locals.values())
    return next(value for value in variables if isinstance(value, ConfigParser))


def _overrides(job: str) -> Config:
    """Whatever the config that is being resolved changes in the shipped one, and whatever a flag names."""
    parser = _calling_parser()
    config = {name: value for name, value in parser.get().items() if name not in ("_meta_", "run")}
    if "network_def" in config:  # evaluate.yaml alone has no model
        config = current_config(config)
    overrides = changes(shipped(*_CONFIGS[job]), config)
    overrides |= {name: parser[name] for name in _flags() if name in parser}
    for name, value in overrides.items():
        if name in table.SETTINGS and isinstance(value, str) and value.startswith(("$", "@")):
            overrides[name] = parser.get_parsed_content(name)
    return overrides


def _flags() -> list[str]:
    """The ids on the command line. One that repeats a shipped value must still win over a preset or a model."""
    if Path(sys.argv[0]).parts[-3:] != ("monai", "bundle", "__main__.py"):
        return []  # the arguments are another program's
    names = (argument.partition("=")[0].removeprefix("--") for argument in sys.argv if argument.startswith("--"))
    return [name.replace("-", "_") for name in names if name]


def _bundle_root() -> Path | None:
    """The folder of the config that is being run. `ConfigWorkflow.run` puts it on the path, after the program's."""
    root = Path(sys.path[1]).absolute()
    return root if (root / "configs" / "inference.yaml").is_file() else None
