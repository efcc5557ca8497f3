"""Where the configs call back into the package: their `run` entry, and train.yaml's `plan`."""

import inspect
from pathlib import Path
from types import SimpleNamespace

from monai.bundle import ConfigParser, ConfigWorkflow
from monai.bundle import run as monai_run

from . import api
from .config.layering import Config, changes, shipped, training_config
from .config.table import SETTINGS
from .errors import InputError, exit_with_message
from .model.migrations import current_inference

_CONFIGS = {"train": ["train"], "predict": ["inference"], "evaluate": ["inference", "evaluate"]}


def _overrides(job: str) -> Config:
    """Whatever the config that is being resolved changes in the shipped one.

    MONAI shows a component only the ids it names, and so could neither report a misspelt override nor
    apply `--method`. The whole config is therefore taken from the parser on the call stack.
    """
    frames = [entry.frame for entry in inspect.stack(0)]
    callers = [frame.f_locals.get("self") for frame in frames]
    parser = next(caller for caller in callers if isinstance(caller, ConfigParser))
    config = {name: value for name, value in parser.get().items() if name != "_meta_"}
    if "preprocessing" in config and job != "train":
        config = current_inference(config)
    overrides = changes(shipped(*_CONFIGS[job]), config)
    overrides.pop("run", None)
    for workflow in (caller for caller in callers if isinstance(caller, ConfigWorkflow) and job != "train"):
        overrides.setdefault("bundle_root", workflow.config_root_path.absolute().parent)  # not the working folder
    for frame in frames:  # a flag that repeats a shipped value must still win over a preset or a model
        if frame.f_code is inspect.unwrap(monai_run).__code__:
            overrides |= frame.f_locals["override"]
    for name, value in overrides.items():
        if name in SETTINGS and isinstance(value, str) and value.startswith(("$", "@")):
            overrides[name] = parser.get_parsed_content(name)
    return overrides


def run(job: str) -> None:
    """Hand `python -m monai.bundle run` over to the same job as the command."""
    overrides = _overrides(job)
    with exit_with_message():
        getattr(api, job)(**overrides)


def plan() -> SimpleNamespace:
    """The plan and the cases, for a program that takes `train::trainer` or another id without `run`.

    With no `dataset_dir` there are no cases, and the plan is that of inference.yaml, so that MONAI can
    inspect the bundle.
    """
    from .cohort.cases import Cohort
    from .cohort.survey import Survey
    from .hardware import find_hardware
    from .jobs.reading import survey_cases
    from .training.assembly import plan_training, supplies

    config, _ = training_config(_overrides("train"))
    if (config["method"], config["preset"], config["variant"]) != ("dcp", None, []):
        raise InputError("method, preset and variant take effect through `run`. Use it, or a run's saved configs.")
    hardware = find_hardware(config["device"], config["precision"])
    if config["dataset_dir"] is None:
        survey = Survey(Cohort(), {use: [] for use in Cohort().groups()})
        stand_in = shipped("inference") | {"iterations": 1, "batch_size": 4, "gamma": 0.0}
        stand_in |= {"mirror_axes": [], "turn_plane": []}
        config = {name: stand_in.get(name) if value is None else value for name, value in config.items()}
    else:
        survey = survey_cases(config)
        config = plan_training(config, survey, hardware).settings
    return supplies(config | {"output_dir": config["output_dir"] or Path("runs")}, survey, hardware)
