"""One reader and one writer for every format. Each format's module has a `read` and a `write`."""

from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from ...errors import InputError
from ..volume import Volume

_MODULES = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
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
    if file.suffix.lower() in (".dcm", ".ima"):
        return True
    if extension(file) or file.name.upper() == "DICOMDIR" or not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


@cache
def _import(name: str) -> ModuleType:
    return import_module(f".{name}", __name__)


def import_all() -> None:
    """Each format's library is otherwise imported on first use."""
    for name in {*_MODULES.values(), "dicom"}:
        _import(name)


def _module(path: Path) -> ModuleType:
    return _import(_MODULES.get(extension(path), "dicom"))


def read(path: Path, key: str = "image") -> Volume:
    """Read a file, or a folder with a DICOM series. `key` is "image" or "label": the array to take in HDF5."""
    if not path.exists():
        raise InputError(f"{path}: no such file. Correct the path, or take it off the list.")
    try:
        if not (extension(path) or path.is_dir() or is_dicom(path)):
            raise InputError(
                f"{path}: not a 3D volume in a known format ({', '.join(_MODULES)} or a DICOM series). "
                "A 2D picture cannot be used."
            )
        volume: Volume = _module(path).read(path, key)
    except InputError:
        raise
    except Exception as error:  # each library has its own ways to fail on a damaged file
        reason = (str(error).strip() or type(error).__name__).splitlines()[-1]
        raise InputError(f"{path}: cannot be read ({reason}). Copy or export the file again.") from error
    if volume.data.dtype.kind not in "buif" or not volume.data.size:
        raise InputError(f"{path}: holds no plain numbers ({volume.data.dtype}). Export it as grey values.")
    if volume.affine is not None and not (np.isfinite(volume.affine).all() and np.linalg.det(volume.affine)):
        raise InputError(f"{path}: its header gives no usable spacing or direction. Export the file again.")
    return volume


def write(path: Path, label: np.ndarray, like: Volume) -> None:
    """Write a 3D map on the grid of `like`, in the format that `path` names."""
    _module(path).write(path, label, like)


def channels_first(array: np.ndarray) -> np.ndarray:
    """(i, j, k, *more) as (channel, i, j, k). A 2D array gets a third axis of length 1."""
    array = array.reshape(*(*array.shape, 1, 1, 1)[:3], -1, order="F")
    return np.moveaxis(array, -1, 0)
