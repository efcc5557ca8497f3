"""HDF5 as the papers use it: arrays named `image` and `label`, and no geometry."""

import io
from pathlib import Path

import h5py
import numpy as np

from ...errors import InputError
from ..volume import MARK, Volume, check_size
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
        mark = str(file[key].attrs.get(MARK, ""))
    if array.ndim == 4 and array.shape[0] <= array.shape[-1]:  # channels are on the shorter outer axis
        return Volume(array, None)
    return Volume(channels_first(array), None, mark=mark)


def write(path: Path, label: np.ndarray, like: Volume) -> None:
    content = io.BytesIO()  # on a full disk, h5py can end the process
    with h5py.File(content, "w") as file:
        stored = file.create_dataset("label", data=label, compression="gzip", compression_opts=1)
        if like.mark:
            stored.attrs[MARK] = like.mark
    path.write_bytes(content.getvalue())
