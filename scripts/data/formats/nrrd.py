"""NRRD, with the geometry that ITK gives it, and 3D Slicer's segmentations."""

import itertools
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ...errors import InputError
from ..volume import LPS, Volume, check_size
from . import channels_first

_DEFAULT_SPACE = "left-posterior-superior"
_LONG_NAMES = {"ras": "right-anterior-superior", "las": "left-anterior-superior"}
_TO_RAS = {_DEFAULT_SPACE: LPS, _LONG_NAMES["ras"]: np.eye(4), _LONG_NAMES["las"]: np.diag([-1.0, 1, 1, 1])}


def read(path: Path, key: str) -> Volume:
    with path.open("rb") as file:
        header = nrrd.read_header(file)
        check_size(header["sizes"], path)
        array = nrrd.read_data(header, file, str(path))
    space = header.get("space", "").lower()
    space = _LONG_NAMES.get(space, space if space in _TO_RAS else _DEFAULT_SPACE)
    axes, affine = _spatial_axes(header), np.eye(4)
    for column, axis in enumerate(axes):
        if "space directions" in header:
            direction = header["space directions"][axis][:3]
            affine[: len(direction), column] = direction
        elif "spacings" in header:
            affine[column, column] = np.nan_to_num(header["spacings"][axis], nan=1)
    origin = header.get("space origin", [])[:3]
    affine[: len(origin), 3] = origin
    data = channels_first(np.moveaxis(array, axes, range(len(axes))))
    segments: dict[int, str] = {}
    if "Segment0_Name" in header:
        data, segments = _merge_layers(data, header, path)
    return Volume(data, _TO_RAS[space] @ affine, space, segments)


def _spatial_axes(header: dict[str, Any]) -> list[int]:
    if "space directions" in header:
        spatial = [np.isfinite(direction).all() for direction in header["space directions"]]
    elif "kinds" in header:
        spatial = [kind in ("domain", "space", "none", "???") for kind in header["kinds"]]
    else:
        spatial = np.isfinite(header.get("spacings", header["sizes"])).tolist()
    return np.flatnonzero(spatial)[:3].tolist()


def _merge_layers(layers: np.ndarray, header: dict[str, Any], path: Path) -> tuple[np.ndarray, dict[int, str]]:
    """One label map, and its names by value. Segments are renumbered only if layers reuse a value."""
    indices = itertools.takewhile(lambda i: f"Segment{i}_Name" in header, itertools.count())
    segments = [
        (
            int(header.get(f"Segment{i}_Layer", i)),
            int(header.get(f"Segment{i}_LabelValue", 1)),
            header[f"Segment{i}_Name"],
        )
        for i in indices
    ]
    if len(layers) == 1:
        return layers, {value: name for _, value, name in segments}
    distinct = len({value for _, value, _ in segments}) == len(segments)
    merged, names = np.zeros_like(layers[:1], np.int32), dict[int, str]()
    for number, (layer, value, name) in enumerate(segments, 1):
        mask = layers[layer] == value
        if taken := merged[0][mask].max(initial=0):
            raise InputError(
                f"{path}: segments {names[taken]!r} and {name!r} overlap, but a voxel can have one class. "
                "Remove the overlap in 3D Slicer (Segment Editor, Logical operators, Subtract)."
            )
        merged[0][mask] = value if distinct else number
        names[value if distinct else number] = name
    return merged, names


def write(path: Path, label: np.ndarray, like: Volume) -> None:
    space = like.header or _DEFAULT_SPACE
    affine = _TO_RAS[space] @ like.affine
    geometry = {"space": space, "space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
    nrrd.write(str(path), label, {**geometry, "kinds": ["domain"] * 3}, compression_level=1)
