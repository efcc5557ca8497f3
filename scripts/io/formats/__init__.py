"""One reader and one writer for every format. Each format's module has a `read` and a `write`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError, naming_memory
from ..dicom import sniff
from ..volume import Volume

if TYPE_CHECKING:
    from ..dicom.drawings import Drawing

_MODULES = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".img": "analyze",
    ".img.gz": "analyze",
    ".mgz": "analyze",
    ".mgh": "analyze",
    ".nrrd": "nrrd",
    ".nhdr": "nrrd",
    ".mha": "metaimage",
    ".mhd": "metaimage",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
}


def extension(path: Path) -> str:
    """The file's extension in lower case if it is that of a volume, else an empty string."""
    return next((known for known in _MODULES if path.name.lower().endswith(known)), "")


def without_extension(path: Path) -> Path:
    return path.with_name(path.name[: len(path.name) - len(extension(path))])


def is_hdf5(path: Path) -> bool:
    return _MODULES.get(extension(path)) == "hdf5"


def is_dicom(file: Path) -> bool:
    return not extension(file) and sniff.is_dicom(file)


@cache
def _import(name: str) -> ModuleType:
    return import_module(f".{name}", __name__)


def import_all() -> None:
    """Each format's library is otherwise imported on first use."""
    for name in {*_MODULES.values(), "dicom"}:
        _import(name)


def _module(path: Path) -> ModuleType:
    return _import(_MODULES.get(extension(path), "dicom"))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure into a message that names the file."""
    try:
        with naming_memory(f"reading {path}"):
            yield
    except InputError:
        raise
    except Exception as error:  # each library has its own ways to fail on a damaged file
        reason = (str(error).strip() or type(error).__name__).splitlines()[-1]
        raise InputError(f"{path}: cannot be read ({reason}). Copy or export the file again.") from error


def read(path: Path, key: str = "image", rest: Sequence[Path] = ()) -> Volume:
    """Read a file, or a DICOM series by its folder or one of its files.

    Args:
        key: "image" or "label": the array to take in HDF5.
        rest: of a DICOM series that is spread over folders, a file from each of the others.
    """
    with reading(path):
        if not path.exists():
            cause = "a link that leads nowhere" if path.is_symlink() else "no such file"
            raise InputError(f"{path}: {cause}. Correct the path, or take it off the list.")
        if not (extension(path) or path.is_dir() or is_dicom(path)):
            raise InputError(
                f"{path}: not a 3D volume in a known format ({', '.join(_MODULES)} or a DICOM series). "
                "Convert it to one of those, or move it away. A 2D picture cannot be used."
            )
        volume: Volume = _module(path).read(path, key, *rest)
    if volume.data.dtype.kind not in "buif" or not volume.data.size:
        raise InputError(f"{path}: holds no plain numbers ({volume.data.dtype}). Export it as grey values.")
    if volume.affine is not None and not (np.isfinite(volume.affine).all() and np.linalg.det(volume.affine)):
        raise InputError(f"{path}: its header gives no usable spacing or direction. Export the file again.")
    return volume


def volumes_in(paths: Sequence[Path]) -> list[tuple[Path, ...]]:
    """Each path by itself, but for those that are parts of one DICOM series."""
    if sum(map(is_dicom, paths)) < 2:
        return [(path,) for path in paths]
    return list(_import("dicom").addresses(paths))


def is_drawing(path: Path) -> bool:
    """Whether it is an RTSTRUCT or a SEG."""
    return is_dicom(path) and bool(_import("dicom").is_label(path))


def read_drawing(path: Path) -> "Drawing":
    with reading(path):
        drawing: Drawing = _import("dicom").open_drawing(path)
    return drawing


def series_grid(paths: Sequence[Path]) -> Volume | None:
    """The grid of a scan's first channel without its voxels, if it is a DICOM series."""
    first = volumes_in(paths)[0]
    if not (first[0].is_dir() or is_dicom(first[0])) or is_drawing(first[0]):
        return None
    with reading(first[0]):
        grid: Volume = _import("dicom").read_grid(first)
    return grid


def segment_names(path: Path) -> dict[int, str]:
    """A segmentation's names by value, as `read` would give them, from its header alone.

    A damaged file has none here, and is reported when it is read.
    """
    if _MODULES.get(extension(path)) != "nrrd":
        return {}
    try:
        return dict(_module(path).segment_names(path))
    except Exception:
        return {}


def patient(path: Path) -> str:
    """The patient's identifier, which only DICOM stores. A damaged series is reported when it is read."""
    if not (path.is_dir() or is_dicom(path)):
        return ""
    from ..dicom.index import patient_of  # pydicom is slow to load

    try:
        return patient_of(path)
    except (InputError, OSError):
        return ""


def write(path: Path, label: np.ndarray, like: Volume) -> None:
    """Write a 3D map on the grid of `like` and with its mark, in the format that `path` names."""
    _module(path).write(path, label, like)


def channels_first(array: np.ndarray) -> np.ndarray:
    """(i, j, k, *more) as (channel, i, j, k). A 2D array gets a third axis of length 1."""
    array = array.reshape(*(*array.shape, 1, 1, 1)[:3], -1, order="F")
    return np.moveaxis(array, -1, 0)
