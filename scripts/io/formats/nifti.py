"""NIfTI-1 and NIfTI-2, as nibabel reads them."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ..volume import Volume, check_size
from . import channels_first


def read(path: Path, key: str) -> Volume:
    image: Any = nibabel.load(path, mmap=False)
    check_size(image.shape, path)
    return Volume(channels_first(np.asarray(image.dataobj)), image.affine, image.header)


def write(path: Path, label: np.ndarray, like: Volume) -> None:
    kind = nibabel.Nifti2Image if isinstance(like.header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    image = kind(label, like.affine, dtype=label.dtype)
    if isinstance(like.header, nibabel.Nifti1Header):  # readers differ in which form they trust: keep both
        image.header.set_zooms(like.header.get_zooms()[:3])
        image.set_qform(*like.header.get_qform(coded=True))
        image.set_sform(*like.header.get_sform(coded=True))
        image.header["xyzt_units"] = like.header["xyzt_units"]
    else:
        image.set_qform(like.affine, "scanner")
        image.header.set_xyzt_units("mm")
    nibabel.save(image, path)
