"""The `run` entry of the configs: hands `python -m monai.bundle run` over to the same jobs as the command."""

import inspect

from monai.bundle import ConfigWorkflow

from . import api
from .errors import exit_with_message
from .schema import SCHEMA
from .settings import changes, shipped

_CONFIGS = {"train": ["train"], "predict": ["inference"], "evaluate": ["inference", "evaluate"]}


def run(job: str) -> None:
    """Run `job` with whatever the calling workflow's config changes in the shipped one.

    MONAI shows a component only the ids it names, and so cannot report a misspelt override or apply
    `--method`. The whole config is therefore taken from the workflow on the call stack.
    """
    callers = (frame.frame.f_locals.get("self") for frame in inspect.stack(0))
    parser = next(caller for caller in callers if isinstance(caller, ConfigWorkflow)).parser
    config = {name: value for name, value in parser.get().items() if name not in ("_meta_", "run")}
    overrides = changes(shipped(*_CONFIGS[job]), config)
    for name, value in overrides.items():
        if name in SCHEMA and isinstance(value, str) and value.startswith(("$", "@")):
            overrides[name] = parser.get_parsed_content(name)
    with exit_with_message():
        getattr(api, job)(**overrides)
