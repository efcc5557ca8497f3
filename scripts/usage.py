"""The text of `--help`, from the commands' signatures and docstrings and from the table of settings."""

import inspect
import textwrap
from collections.abc import Callable, Mapping

from fire import docstrings

from .config.manual import help_text
from .config.table import MEASURE_READS, SEGMENTING, defaults

Command = Callable[..., None]
WIDTH = 110  # columns
_INDENT = 25  # where the settings' descriptions begin
_SETTINGS = {
    **{name: list(defaults("train")) for name in ("demo", "check", "train", "label", "compare")},
    **{name: list(defaults(name)) for name in ("predict", "evaluate")},
    "measure": [*MEASURE_READS, *SEGMENTING],
    "suggest": [*SEGMENTING, "other_models"],
}


def own_arguments(command: Command) -> list[inspect.Parameter]:
    parameters = inspect.signature(command).parameters.values()
    return [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def _is_positional(argument: inspect.Parameter) -> bool:
    return argument.default is argument.empty and argument.name != "out"


def usage_line(command: Command) -> str:
    if command.__name__ == "predict":  # its models and its scans are one list
        return "dcpseg predict MODEL [MODEL ...] IMAGES --out DIR"
    needed = [argument for argument in own_arguments(command) if argument.default is argument.empty]
    words = [argument.name.upper() if _is_positional(argument) else "--out DIR" for argument in needed]
    return " ".join(["dcpseg", command.__name__, *words])


def overview(commands: Mapping[str, Command]) -> str:
    lines = [f"  {name:<10} {docstrings.parse(command.__doc__).summary}" for name, command in commands.items()]
    closing = "dcpseg COMMAND --help lists a command's options, and dcpseg --version gives the version."
    return "\n".join(["Usage: dcpseg COMMAND ...", "", *lines, "", closing])


def command_help(command: Command) -> str:
    parsed = docstrings.parse(inspect.getdoc(command))
    meanings = {argument.name: argument.description for argument in parsed.args or ()}
    lines = [f"Usage: {usage_line(command)} [--OPTION VALUE ...]", "", parsed.summary, ""]
    if parsed.description:
        lines += [parsed.description, ""]
    for argument in own_arguments(command):
        name = argument.name.upper() if _is_positional(argument) else f"--{argument.name}"
        default = "" if argument.default in (argument.empty, None) else f" [{str(argument.default).lower()}]"
        entry = f"  {name}".ljust(_INDENT) + meanings[argument.name].removesuffix(".") + default
        lines.append(textwrap.fill(entry, WIDTH, subsequent_indent=" " * _INDENT, break_on_hyphens=False))
    if settings := _SETTINGS.get(command.__name__):
        lines.append(f"  {'--config_file':<{_INDENT - 2}}a YAML file of settings")
        lines.append(help_text(settings))
    return "\n".join(lines)
