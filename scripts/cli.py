"""The `dcpseg` command: a thin layer over `api`. Any config id can follow a command as `--id VALUE`."""

import atexit
import gc
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fire
from fire.parser import DefaultParseValue

from . import __version__
from .config.layering import shipped
from .config.table import SETTINGS
from .errors import InputError, exit_with_message, nearest, unknown
from .usage import command_help, overview, own_arguments, usage_line


def demo(out: str = "dcpseg-demo", data: str = "phantoms", source: str | None = None, **settings: Any) -> None:
    """Train, predict, score and draw, on synthetic phantoms or on real hippocampus scans.

    Args:
        out: the folder for the data, the run and overlay.png.
        data: phantoms (generated, needs no network) or hippocampus (downloaded).
        source: a local copy of Task04_Hippocampus, as a folder or a .tar file.
    """
    from .jobs.demo import run_demo

    run_demo(out, data, source, _values(settings))


def check(data: str, out: str = "dcpseg-check", **settings: Any) -> None:
    """Show the cohort, the plan and every problem, and draw a contact sheet.

    Args:
        data: a datalist or a folder of scans.
        out: the folder for contact-sheet.png.
    """
    from . import api

    api.check(**_values(settings, dataset_dir=data, output_dir=out))


def train(data: str, out: str, **settings: Any) -> None:
    """Train a segmenter. The same command resumes an interrupted run, and a larger budget trains on.

    Most runs need only a budget: --minutes M or --iterations N. Any id of configs/train.yaml can be given as
    a flag, or in a file with --config_file OVERLAY.yaml.

    Args:
        data: a datalist or a folder of scans.
        out: the run folder.
    """
    from . import api

    api.train(**_values(settings, dataset_dir=data, output_dir=out))


def predict(*paths: str, out: str | None = None, **settings: Any) -> None:
    """Write a label map for each scan, in its format and on its grid, and confidence.csv.

    A model is a run or an exported bundle, and several make an ensemble. IMAGES is a scan, a folder of scans,
    or a datalist. --probabilities true and --uncertainty true also write those maps.

    Args:
        out: the folder for the label maps and confidence.csv.
    """
    from . import api

    given = settings.pop("model", None), *paths, settings.pop("images", None), out
    places = [place for place in given if isinstance(place, str)]
    if len(places) < 3 or Path(places[-2], "models", "model.pt").exists():
        raise InputError("expected dcpseg predict MODEL [MODEL ...] IMAGES --out DIR.")
    models = [model for text in places[:-2] for model in _models(text)]
    api.predict(**_values(settings, bundle_root=models, dataset_dir=places[-2], output_dir=places[-1]))


def evaluate(predictions: str, labels: str, out: str, **settings: Any) -> None:
    """Score label maps by Dice, Jaccard, HD95 and ASD. --units voxels ignores the spacing.

    Args:
        predictions: a label map or a folder of them.
        labels: the references: a file, a folder or a datalist.
        out: the folder for metrics.csv and summary.json.
    """
    from . import api

    api.evaluate(**_values(settings, predictions_dir=predictions, labels_dir=labels, output_dir=out))


def measure(data: str, out: str, model: str | None = None, marks: str | None = None, **settings: Any) -> None:
    """Give each scan its best mask, and write volumes.csv and review.html.

    The best mask is your label, else your correction, else the model's prediction. Repeat the command after
    a review or a correction: it redoes only what has changed.

    Args:
        data: a datalist or a folder of scans, with any labels.
        out: the folder for volumes.csv, review.html and the masks.
        model: a run or an exported bundle; several, with commas, make an ensemble. Without it, only the masks
            at hand are measured.
        marks: the file that review.html saved, if it is not in the output folder.
    """
    from . import api

    api.measure(**_values(settings, dataset_dir=data, output_dir=out, model=model and _models(model), marks=marks))


def compare(
    data: str, out: str, methods: str | None = None, table: str | None = None, seeds: str | None = None, **settings: Any
) -> None:
    """Train several methods or variants over seeds with one budget, and tabulate their scores.

    Args:
        data: a datalist or a folder of scans. With no test or validation cases, it is cross-validated.
        out: the folder for the runs, table.md and table.csv.
        methods: the rows, such as supervised,bcp,dcp,dcp+strict. Each is compared with the first.
        table: the rows of one of the papers' tables instead: dcp-1 to dcp-8, dcp-6-pancreas, or bcp-1 to bcp-4.
        seeds: the seeds, such as 0,1,2.
    """
    from .jobs.compare import run_comparison

    run_comparison(methods, table, seeds, _values(settings, dataset_dir=data, output_dir=out))


def report(run: str, data: str | None = None) -> None:
    """Write RUN/report.html again, or for a run that is still training.

    Args:
        run: a run folder.
        data: where the run's scans are, if they have moved.
    """
    from . import api

    api.report(run, data)


def suggest(run: str, data: str | None = None, drafts: int = 5, slices: int | None = None, **settings: Any) -> None:
    """Rank the unlabelled scans by how much a label would help, and draft labels for the top few.

    Args:
        run: a finished run. The ranking goes to its suggestions.csv, and the drafts to its drafts folder. With
            --slices and no model yet, give the data here.
        data: a datalist or a folder of scans, in place of the run's own.
        drafts: how many drafts to write, for 3D Slicer.
        slices: draft this many slices, three crossing ones in each scan, in place of whole labels.
    """
    from . import api

    api.suggest(run, **_values(settings, dataset_dir=data, drafts=drafts, slices=slices))


def label(data: str, out: str, model: str | None = None, port: int = 8000, channel: int = 0, **settings: Any) -> None:
    """Serve scans and drafts to 3D Slicer through MONAI Label, take its labels, and train on them.

    The server answers only this computer, and runs until Ctrl-C. The settings are those of each training.

    Args:
        data: a datalist or a folder of scans, with any labels. It is only read.
        out: the folder for the submitted labels, datalist.json and each round's run.
        model: a run or an exported bundle to draft with, until the first round has finished.
        port: the server's port.
        channel: the one to show, counted from 0, if the scans have several.
    """
    from .label_app.project import Project
    from .label_app.server import serve

    serve(Project.asked_for(_values(settings, dataset_dir=data, output_dir=out), model, channel), port)


def export(run: str, out: str, onnx: bool = False, url: str | None = None, keep_names: bool = False) -> None:
    """Write the model as a MONAI bundle that runs without dcpseg, and as a zip.

    Args:
        run: a finished run.
        out: the bundle's folder, which must be new.
        onnx: also write models/model.onnx.
        url: the address of the folder that will host the models, for large_files.yml.
        keep_names: keep class names that may be a patient's.
    """
    from . import api

    api.export(run, out, onnx, url, keep_names)


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command
    for command in (demo, check, train, predict, measure, evaluate, report, suggest, label, export, compare)
}


def _models(text: str) -> list[str]:
    return [text] if Path(text).exists() else text.split(",")


def _values(settings: dict[str, Any], **paths: Any) -> dict[str, Any]:
    """Settings are read as Python literals, but paths stay exactly as they were typed."""
    as_typed = [name for name, setting in SETTINGS.items() if setting.is_literal]
    if twice := settings.keys() & paths.keys():
        raise InputError(f"{twice.pop()} is already one of this command's own arguments. Give it once.")
    return paths | {
        name: DefaultParseValue(text) if isinstance(text, str) and name not in as_typed and text[:1] != "$" else text
        for name, text in settings.items()
    }


def _check_option(flag: str, command: Callable[..., None]) -> None:
    """Refuse a misspelt argument of the command's own. The job checks the settings, which may be any config id."""
    name = flag[2:].replace("-", "_")
    own = [argument.name for argument in own_arguments(command)]
    takes_settings = "settings" in inspect.signature(command).parameters
    if name not in own and (not takes_settings or (nearest(name, own) and name not in shipped("train", "inference"))):
        raise InputError(unknown("option", flag, [f"--{name}" for name in own]))


def _as_text(arguments: list[str], command: Callable[..., None]) -> list[str]:
    """Quote every value, so that Fire reads no number, list or comment into a file's name."""
    parameters = list(inspect.signature(command).parameters)
    last = parameters.index("out") if "out" in parameters else 0
    places = set(parameters[: last + 1])  # the arguments that may go without a flag
    quoted = []
    loose = []
    expecting = False
    for argument in arguments:
        flag, equals, value = argument.partition("=")
        if argument.startswith("--"):
            quoted.append(f"{flag}={value!r}" if equals else argument)
            _check_option(flag, command)
            places.discard(flag[2:])
            expecting = not equals
        elif re.fullmatch(r"-[a-z_]+", flag) and not (expecting or Path(argument).exists()):
            options = [f"--{own.name}" for own in own_arguments(command) if own.name.startswith(flag[1:])]
            raise InputError(f"there is no option {flag!r}. Write it in full, as in {(options or ['--help'])[0]}.")
        else:
            quoted.append(repr(argument))
            loose += [] if expecting else [argument]
            expecting = False
    if len(loose) > len(places) and "paths" not in places:  # Fire would complain only after the job has run
        raise InputError(f"{loose[-1]!r} is one argument too many. Write a list as a,b,c, and a setting as --id VALUE.")
    needed = [own.name for own in own_arguments(command) if own.default is own.empty and own.name in places]
    if len(loose) < len(needed):
        raise InputError(f"expected {usage_line(command)}.")
    return quoted


def _spare_the_collector() -> None:
    """Python would search all of PyTorch's and MONAI's objects for cycles a dozen times, which takes over a second."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    """But not after training or ONNX export. They load compilers, which report whatever is left at exit as a leak."""
    if "torch._dynamo" not in sys.modules:
        gc.freeze()


def main() -> None:
    _spare_the_collector()
    name, *arguments = sys.argv[1:] or ["--help"]
    with exit_with_message():
        if name == "--version":
            print(__version__)
        elif {"--help", "-h"} & {name, *arguments}:
            print(command_help(COMMANDS[name]) if name in COMMANDS else overview(COMMANDS))
        elif name not in COMMANDS:
            raise InputError(unknown("command", name, COMMANDS))
        else:
            fire.Fire(COMMANDS, [name, *_as_text(arguments, COMMANDS[name])], "dcpseg")
