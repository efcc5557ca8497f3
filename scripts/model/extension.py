"""Training a run on, with a larger budget. The finished model stays, as a run of its own within it."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from ..config.layering import Config, read_yaml, write_yaml
from ..errors import InputError
from ..files import write_json, write_text
from . import weights
from .run import CROSS_VALIDATION, EARLIER, PREVIEW, RunFolder

_RESULTS = ("test", "validation", CROSS_VALIDATION, PREVIEW, "report.html")  # of one model, and so soon out of date
_OUTCOME = ("iterations", "pretrain_iterations", "seconds", "chosen_step", "folds")  # the same, in run.json


def extend(run: RunFolder, budget: str, config: Config) -> None:
    """Make the run an unfinished one with the `budget` of `config`. After a kill, all can be done again."""
    record = run.record()
    earlier = record.get("extended_from", [])
    if run.model.exists():
        if not run.checkpoint.exists():
            raise InputError(f"{run.path}: has no checkpoint to train on from. Start a new run from it, with --init.")
        weights.load(run.model)  # a damaged model must be restored before it is kept
        checkpoint = weights.load(run.checkpoint)
        kept = run.path / EARLIER / f"{record['iterations']}-steps"
        _keep(run, kept)
        earlier = sorted({*earlier, record["iterations"]})
        run.update_record(extended_from=earlier)
        if "validator" in checkpoint:  # its checks are spread over the budget, and all were made
            checkpoint["validator"]["passed"] = 0
            weights.save(checkpoint, run.checkpoint)
        _remove_results(run)
        print(f"Training on with the larger budget. The earlier model and its scores are kept in {kept}")
    record = {name: value for name, value in run.record().items() if name not in _OUTCOME}
    write_json(run.record_file, record | {"settings": record["settings"] | {budget: config[budget]}})
    _set_planned_budget(run, budget, config[budget])
    write_yaml(run.train_config, read_yaml(run.train_config) | {budget: config[budget]})


def _keep(run: RunFolder, kept: Path) -> None:
    if kept.exists():
        return
    kept.parent.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=kept.parent) as scratch:
        copy = Path(scratch, kept.name)
        copy.mkdir()
        for name in (run.record_file.name, run.datalist.name, "configs", "models", *_RESULTS):
            if (run.path / name).is_dir():
                shutil.copytree(run.path / name, copy / name)
            elif (run.path / name).exists():
                shutil.copy(run.path / name, copy)
        copy.rename(kept)


def _remove_results(run: RunFolder) -> None:
    """The model goes last, as the run counts as finished until then."""
    for path in (*(run.path / name for name in _RESULTS), run.last, run.model):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _set_planned_budget(run: RunFolder, budget: str, value: float) -> None:
    """plan.yaml has a reason above each entry."""
    lines = run.plan.read_text(encoding="utf-8").split("\n")
    for number, line in enumerate(lines):
        if line.startswith(f"{budget}:"):
            lines[number - 1 : number + 1] = "# as given, when the run was extended", f"{budget}: {value}"
    write_text(run.plan, "\n".join(lines))
