"""The type and range of every flat setting, and how typed text becomes its value."""

import os
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

from .. import CONFIGS
from ..errors import InputError, unknown

Convert = Callable[[Any], Any]  # raises ValueError with the end of a sentence that starts with the setting


def _number(low: float, high: float = float("inf"), whole: bool = False, above: bool = False) -> Convert:
    kind = "a whole number" if whole else "a number"
    limits = f"{'above' if above else 'from'} {low}" + (f" up to {high}" if high < float("inf") else "")

    def convert(value: Any) -> int | float:
        try:
            number = Fraction(str(value).removeprefix("$"))  # takes 1e-4 and $2/3, which YAML leaves as text
        except (ValueError, ZeroDivisionError):
            number = None
        if number is None or not low <= number <= high or (above and number == low) or (whole and number % 1):
            raise ValueError(f"must be {kind} {limits}, not {value!r}.")
        return int(number) if whole else float(number)

    return convert


def _even(value: Any) -> int:
    if (number := _number(2, whole=True)(value)) % 2:
        raise ValueError(f"must be even, to split into the groups a and b, not {value!r}.")
    return int(number)


def flag(value: Any) -> bool:
    words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    if str(value).lower() not in words:
        raise ValueError(f"must be true or false, not {value!r}.")
    return words[str(value).lower()]


def _path(value: Any) -> Path:
    if isinstance(value, bool | list | tuple | dict) or value == "":
        raise ValueError(f"must be a path, not {value!r}.")
    return Path(os.path.abspath(os.path.expanduser(str(value))))  # noqa: PTH100, PTH111 (these leave links and ~$x alone)


def _choice(*names: str) -> Convert:
    def convert(value: Any) -> str:
        if value not in names:
            raise ValueError(f"is one of {', '.join(names)}; {unknown('choice', str(value), names)}")
        return str(value)

    return convert


def _list(item: Convert, *lengths: int) -> Convert:
    def convert(value: Any) -> list[Any]:
        items = value.split(",") if isinstance(value, str) else value
        items = items if isinstance(items, list | tuple) else [items]
        if lengths and len(items) not in lengths:
            raise ValueError(f"must have {' or '.join(map(str, lengths))} entries, not {value!r}.")
        return [item(entry.strip() if isinstance(entry, str) else entry) for entry in items]

    return convert


def _mapping(item: Convert) -> Convert:
    def convert(value: Any) -> dict[str, Any]:
        if not isinstance(value, dict) or len(set(map(item, value.values()))) < len(value):
            raise ValueError(f"must map names to distinct numbers, as in {{liver: 1}}, not {value!r}.")
        return {str(name): item(entry) for name, entry in value.items()}

    return convert


def _or(word: Any, convert: Convert) -> Convert:
    return lambda value: value if value == word else convert(value)


def checked(name: str, value: Any, convert: Convert) -> Any:
    try:
        return convert(value)
    except ValueError as error:
        raise InputError(f"{name} {error}") from error


def overlay_names(folder: str) -> list[str]:
    """The shipped methods, presets or variants. `la+bcp` is no name: it joins in when both are chosen."""
    return sorted(file.stem for file in (CONFIGS / folder).glob("*.yaml") if "+" not in file.stem)


_COUNT, INDEX, _AXIS = _number(1, whole=True), _number(0, whole=True), _number(0, 2, whole=True)
_POSITIVE, _SHARE = _number(0, above=True), _number(0, 1)
PATHS = (
    *("bundle_root", "dataset_dir", "output_dir", "cache_dir", "splits_dir"),
    *("pretraining_dir", "predictions_dir", "labels_dir", "init"),
)
SCHEMA: dict[str, Convert] = {
    **dict.fromkeys(PATHS, _path),
    **dict.fromkeys(("labeled", "iterations", "channels", "max_width", "log_interval", "window_batch"), _COUNT),
    **dict.fromkeys(("minutes", "learning_rate"), _POSITIVE),
    **dict.fromkeys(("alpha", "gamma", "checkpoint_seconds"), _number(0)),
    **dict.fromkeys(("pretrain_share", "foreground_share", "ema_decay", "sse_threshold"), _SHARE),
    **dict.fromkeys(("box_ratio", "small_box_ratio"), _number(0, 1, above=True)),
    **dict.fromkeys(("merge_classes", "crop_to_nonzero", "trust_hdf5", "keep_largest", "log_pseudo_dice"), flag),
    **dict.fromkeys(("distributed", "self_training", "report", "probabilities", "uncertainty"), flag),
    **dict.fromkeys(("patch_size", "window_stride"), _list(_COUNT, 2, 3)),
    "method": _choice(*overlay_names("methods")),
    "preset": _choice(*overlay_names("presets")),
    "variant": _list(_choice(*overlay_names("variants"))),
    "seed": _number(0, 2**32 - 1, whole=True),
    "device": str,
    "precision": _choice("auto", "float32", "bfloat16", "float16"),
    **dict.fromkeys(("pretrain_iterations", "validations"), INDEX),
    "folds": _number(2, whole=True),
    "other_models": _list(_path),
    "classes": _mapping(_COUNT),
    "channel_suffixes": _mapping(INDEX),
    "one_piece": _or("all", _list(INDEX)),
    "use_channels": _list(INDEX),
    "intensity": _list(_choice("robust", "ct", "zscore", "nonzero", "range")),
    "windows": _list(_or(None, _list(_number(-(2**31)), 2))),
    "geometry": _choice("world", "stored"),
    "assumed_spacing": _list(_POSITIVE, 3),
    "spacing": _or("native", _list(_POSITIVE, 3)),
    "spatial_dims": _number(2, 3, whole=True),
    "slice_axis": _AXIS,
    "slice_size": _list(_COUNT, 2),
    "strides": _list(_list(_number(1, 2, whole=True), 2, 3)),
    "batch_size": _even,
    "mirror_axes": _list(_AXIS),
    "turn_plane": _list(_AXIS, 0, 2),
    "crop_to_label": _list(INDEX, 3),
    "blending": _choice("gaussian", "constant"),
    "units": _choice("mm", "voxels"),
}
