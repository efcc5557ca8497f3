"""The types of settings. Each takes a value as it was typed or stored, and returns it checked and converted."""

import os
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

from .. import CONFIGS
from ..errors import InputError, nearest

Convert = Callable[[Any], Any]  # raises ValueError with the end of a sentence that starts with the setting


def checked(name: str, value: Any, convert: Convert) -> Any:
    """The converted value, or an `InputError` that names the setting."""
    try:
        return convert(value)
    except ValueError as error:
        raise InputError(f"{name} {error}") from error


def number(low: float, high: float = float("inf"), whole: bool = False, above: bool = False) -> Convert:
    """A number from `low` up to `high`. With `above`, `low` itself is refused."""
    kind = "a whole number" if whole else "a number"
    limits = f"{'above' if above else 'from'} {low}" + (f" up to {high}" if high < float("inf") else "")

    def convert(value: Any) -> int | float:
        try:
            exact = Fraction(str(value).removeprefix("$"))  # takes 1e-4 and $2/3, which YAML leaves as text
        except (ValueError, ZeroDivisionError):
            exact = None
        if exact is None or not low <= exact <= high or (above and exact == low) or (whole and exact % 1):
            raise ValueError(f"must be {kind} {limits}, not {value!r}.")
        return int(exact) if whole else float(exact)

    return convert


def even(value: Any) -> int:
    count = number(2, whole=True)(value)
    if count % 2:
        raise ValueError(f"must be even, to split into the groups a and b, not {value!r}.")
    return int(count)


def flag(value: Any) -> bool:
    words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    if str(value).lower() not in words:
        raise ValueError(f"must be true or false, not {value!r}.")
    return words[str(value).lower()]


def text(value: Any) -> str:
    if isinstance(value, bool | list | tuple | dict) or value == "":
        raise ValueError(f"must be text, not {value!r}.")
    return str(value)


def path(value: Any) -> Path:
    if isinstance(value, bool | list | tuple | dict) or value == "":
        raise ValueError(f"must be a path, not {value!r}.")
    return Path(os.path.abspath(os.path.expanduser(str(value))))  # noqa: PTH100, PTH111 (these leave links and ~$x alone)


def choice(*names: str) -> Convert:
    def convert(value: Any) -> str:
        if value not in names:
            meant = nearest(str(value), names)
            hint = f" Did you mean {meant!r}?" if meant else ""
            raise ValueError(f"is one of {', '.join(names)}; there is no choice {str(value)!r}.{hint}")
        return str(value)

    return convert


def list_of(item: Convert, *lengths: int) -> Convert:
    """A list, or text with commas. If `lengths` are given, it must have one of them."""
    return partial(_convert_list, item, lengths)


def _convert_list(item: Convert, lengths: tuple[int, ...], value: Any) -> list[Any]:
    items = value.split(",") if isinstance(value, str) else value
    items = items if isinstance(items, list | tuple) else [items]
    if lengths and len(items) not in lengths:
        raise ValueError(f"must have {' or '.join(map(str, lengths))} entries, not {value!r}.")
    return [item(entry.strip() if isinstance(entry, str) else entry) for entry in items]


def is_literal(convert: Convert) -> bool:
    """Whether the type is text or a path, or a list of them."""
    return (convert.args[0] if isinstance(convert, partial) else convert) in (path, text)


def numbered_names(item: Convert) -> Convert:
    def convert(value: Any) -> dict[str, Any]:
        if not isinstance(value, dict) or len(set(map(item, value.values()))) < len(value):
            raise ValueError(f"must map names to distinct numbers, as in {{liver: 1}}, not {value!r}.")
        return {str(name): item(entry) for name, entry in value.items()}

    return convert


def word_or(word: Any, convert: Convert) -> Convert:
    return lambda value: value if value == word else convert(value)


def overlay_names(folder: str) -> list[str]:
    """The shipped methods, presets or variants. `la+bcp` is no name: it joins in when both are chosen."""
    return sorted(file.stem for file in (CONFIGS / folder).glob("*.yaml") if "+" not in file.stem)


COUNT = number(1, whole=True)
INDEX = number(0, whole=True)
AXIS = number(0, 2, whole=True)
POSITIVE = number(0, above=True)
SHARE = number(0, 1)
