"""Analyze pairs and FreeSurfer's MGH, which nibabel reads as it does NIfTI."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ..volume import MARK, Volume
from . import nifti

read = nifti.read


def write(path: Path, label: np.ndarray, like: Volume) -> None:
    if label.dtype.kind == "u" and label.dtype != np.uint8:  # neither format has wider unsigned types
        label = label.astype(np.int32)
    if isinstance(like.header, nibabel.Nifti1Header):  # a NIfTI pair, under Analyze's file names
        nifti.write(path, label, like)
    elif path.suffix in (".mgz", ".mgh"):
        nibabel.save(nibabel.MGHImage(label, like.affine), path)
    else:
        image: Any = nibabel.Spm2AnalyzeImage(label, like.affine, like.header, dtype=label.dtype)
        image.header["descrip"] = f"{MARK}:{like.mark}" if like.mark else ""
        nibabel.save(image, path)
