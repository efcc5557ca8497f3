"""The files with which a run begins: its record, its cases, its configs and its plan."""

import platform
from importlib.metadata import version
from typing import Any

from .. import __version__
from ..cohort.audit_leaks import trained_identities
from ..cohort.summary import cohort_table
from ..cohort.survey import Survey
from ..config.layering import Config, closure, shipped, to_yaml, write_yaml
from ..config.table import HOUSEKEEPING
from ..files import digest, write_json, write_text
from ..planning import Plan
from .migrations import FORMAT
from .run import RunFolder


def start_run(run: RunFolder, plan: Plan, given: Config, survey: Survey, hardware: str) -> None:
    config = plan.settings
    libraries = {name: version(name) for name in ("torch", "monai", "pytorch-ignite", "numpy", "scipy")}
    record = {
        "format": FORMAT,
        "seed": config["seed"],
        "settings": given,
        "versions": {"dcpseg": __version__, "python": platform.python_version(), **libraries},
        "hardware": hardware,
        "cohort": cohort_table(survey),
        "cases": contents(survey),
        "trained_on": sorted(trained_identities(survey)),
        "seen_before": sorted(RunFolder(config["init"]).seen_scans()) if config["init"] else [],
        "started_from": config["init"] and digest(RunFolder(config["init"]).model),
    }
    write_json(run.record_file, record)
    write_json(run.datalist, survey.cohort.datalist())
    write_yaml(run.train_config, config)
    template = shipped("inference")
    own = HOUSEKEEPING | {"run", "precision", "preprocessing"}
    inference = template | {name: config[name] for name in (template.keys() & config.keys()) - own}
    inference["preprocessor"] = config["preprocessing"]
    write_yaml(run.path / "configs" / "inference.yaml", inference | _helpers(inference, config))
    entries = (f"# {plan.reasons[name]}\n{_entry(name, value)}" for name, value in plan.values.items())
    write_text(run.plan, "\n".join(entries))


def contents(survey: Survey) -> dict[str, list[list[str]]]:
    """By use: each case's name and digests, as the record holds them."""
    return {use: [[r.case.name, r.content] for r in records] for use, records in survey.records.items()}


def _entry(name: str, value: Any) -> str:
    return to_yaml({name: value, "_": []}).removesuffix("_: []\n")  # the extra list keeps the block style


def _helpers(inference: Config, config: Config) -> Config:
    """Ids that a user's `network_def` refers to, and that only the training config has."""
    return {name: value for name, value in closure(config, ["network_def"]).items() if name not in inference}
