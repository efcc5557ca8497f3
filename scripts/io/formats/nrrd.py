"""NRRD, with the geometry that ITK gives it, and 3D Slicer's segmentations."""

import itertools
from pathlib import Path
from typing import IO, Any, NamedTuple

import nrrd
import numpy as np

from ...labels.overlaps import Overlaps, class_mask, in_layers, join_masks
from ...labels.scheme import means_undrawn
from ..grids import in_millimetres
from ..volume import LPS, MARK, Volume, check_size, mark_in
from . import channels_first

Segments = dict[int, tuple[str, tuple[float, float, float]]]  # by label value: the name and the colour
_DEFAULT_SPACE = "left-posterior-superior"
_LONG_NAMES = {"ras": "right-anterior-superior", "las": "left-anterior-superior"}
_TO_RAS = {_DEFAULT_SPACE: LPS, _LONG_NAMES["ras"]: np.eye(4), _LONG_NAMES["las"]: np.diag([-1.0, 1, 1, 1])}


class _Segment(NamedTuple):
    layer: int
    stored: int  # its value in its layer
    value: int  # its value once the layers are merged
    name: str


def _read_header(file: IO[bytes]) -> dict[str, Any]:
    return dict(nrrd.read_header(line.decode(errors="replace") for line in file))  # pynrrd would drop accents


def segment_names(path: Path) -> dict[int, str]:
    with path.open("rb") as file:
        return {segment.value: segment.name for segment in _segments(_read_header(file))}


def read(path: Path, key: str) -> Volume:
    with path.open("rb") as file:
        header = _read_header(file)
        check_size(header["sizes"], path)
        from_slicer = any(field.startswith(("Segmentation_", "Segment0_")) for field in header)
        if from_slicer and not all(header["sizes"]):  # nothing was drawn
            return Volume(np.zeros((1, 1, 1, 1), np.uint8), np.eye(4), cropped=True)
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
    segments = _segments(header)
    overlaps: Overlaps = {}
    if segments and len(data) > 1:
        data, overlaps = _merge_layers(data, segments)
    unit = next(iter(header.get("space units", [])), "mm")
    stored = _TO_RAS[space] @ affine
    return Volume(
        data,
        in_millimetres(unit) @ stored,
        header=(space, unit),
        segments={segment.value: segment.name for segment in segments},
        cropped=from_slicer,
        forms={} if unit == "mm" else {"unitless": stored},
        mark=mark_in(" ".join(f"{field}:{text}" for field, text in header.items())),
        overlaps=overlaps,
    )


def _spatial_axes(header: dict[str, Any]) -> list[int]:
    if "space directions" in header:
        spatial = [np.isfinite(direction).all() for direction in header["space directions"]]
    elif "kinds" in header:
        spatial = [kind in ("domain", "space", "none", "???") for kind in header["kinds"]]
    else:
        spatial = np.isfinite(header.get("spacings", header["sizes"])).tolist()
    return np.flatnonzero(spatial)[:3].tolist()


def _segments(header: dict[str, Any]) -> list[_Segment]:
    """Segments are renumbered only if layers reuse a value."""
    indices = list(itertools.takewhile(lambda i: f"Segment{i}_Name" in header, itertools.count()))
    stored = [int(header.get(f"Segment{i}_LabelValue", 1)) for i in indices]
    distinct = len(set(stored)) == len(stored)
    return [
        _Segment(
            layer=int(header.get(f"Segment{i}_Layer", i)),
            stored=stored[i],
            value=stored[i] if distinct else i + 1,
            name=header[f"Segment{i}_Name"],
        )
        for i in indices
    ]


def _merge_layers(layers: np.ndarray, segments: list[_Segment]) -> tuple[np.ndarray, Overlaps]:
    """A segment named `ignore` counts only where no other is drawn."""
    marks = [segment for segment in segments if means_undrawn(segment.name)]
    masks = ((segment.value, layers[segment.layer] == segment.stored) for segment in segments if segment not in marks)
    merged, overlaps = join_masks(masks, layers.shape[1:], max(segment.value for segment in segments))
    for mark in marks:
        merged[(layers[mark.layer] == mark.stored) & (merged == 0)] = mark.value
    return merged[None], overlaps


def write(path: Path, label: np.ndarray, like: Volume, segments: Segments | None = None) -> None:
    """With `segments`, the file is a draft for 3D Slicer, and is marked as a model's output."""
    space, unit = like.header if isinstance(like.header, tuple) else (_DEFAULT_SPACE, "mm")
    affine = _TO_RAS[space] @ np.linalg.solve(in_millimetres(unit), like.placement)
    header = {"space": space, "space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
    if unit != "mm":
        header["space units"] = [unit] * 3
    if like.mark:
        header[MARK] = like.mark
    header["kinds"] = ["domain"] * 3
    layers = in_layers(segments or (), like.overlaps)
    voxels = _split_layers(label, layers, like.overlaps) if segments and like.overlaps else label
    if voxels.ndim > label.ndim:
        header["kinds"] = ["list", *header["kinds"]]
        header["space directions"] = np.vstack([np.full(3, np.nan), header["space directions"]])
    nrrd.write(str(path), voxels, header, compression_level=1)
    if segments:  # added here, as pynrrd writes only ASCII
        head, data = path.read_bytes().split(b"\n\n", 1)
        mark = Volume(label[None], like.affine, overlaps=like.overlaps).fingerprint()
        described = _slicer_fields(segments, layers, label.shape, mark)
        fields = "".join(f"\n{key}:={text}" for key, text in described.items())
        path.write_bytes(head + fields.encode() + b"\n\n" + data)


def _split_layers(label: np.ndarray, layers: dict[int, int], overlaps: Overlaps) -> np.ndarray:
    stack = np.zeros((max(layers.values()) + 1, *label.shape), np.min_scalar_type(max(layers)))
    for value, layer in layers.items():
        stack[layer][class_mask(label, value, overlaps)] = value
    return stack if len(stack) > 1 else stack[0]


def _slicer_fields(segments: Segments, layers: dict[int, int], shape: tuple[int, ...], mark: str) -> dict[str, str]:
    """The mark is a tag of each segment, as Slicer keeps those when it saves the file again."""
    fields = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for index, (value, (name, colour)) in enumerate(segments.items()):
        segment = {
            "ID": f"Segment_{value}",
            "Name": " ".join(name.split()),
            "NameAutoGenerated": "0",
            "Color": " ".join(f"{part:.4f}" for part in colour),
            "ColorAutoGenerated": "0",
            "LabelValue": str(value),
            "Layer": str(layers[value]),
            "Extent": " ".join(f"0 {n - 1}" for n in shape),
            "Tags": f"Segmentation.Status:inprogress|{MARK}:{mark}|",
        }
        fields |= {f"Segment{index}_{key}": text for key, text in segment.items()}
    return fields
