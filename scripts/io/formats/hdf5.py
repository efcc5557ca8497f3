"""HDF5 as the papers use it: arrays named `image` and `label`, and no geometry."""

from pathlib import Path

import h5py
import numpy as np

from ...errors import InputError
from ..volume import Volume, check_size
from . import channels_first


def has_label(path: Path) -> bool:
    """Whether the file has a `label`. A damaged file has none here, and is reported when it is read."""
    try:
        with h5py.File(path) as file:
            return "label" in file
    except OSError:
        return False


def read(path: Path, key: str) -> Volume:
    with h5py.File(path) as file:
        if key not in file:
            raise InputError(f"{path}: has no array named {key!r}, only {list(file)}. Store it under that name.")
        check_size(file[key].shape, path)
        array = file[key][()]
    if array.ndim == 4 and array.shape[0] <= array.shape[-1]:  # channels are on the shorter outer axis
        return Volume(array, None)
    return Volume(channels_first(array), None)


def write(path: Path, label: np.ndarray, like: Volume) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("label", data=label, compression="gzip", compression_opts=1)
