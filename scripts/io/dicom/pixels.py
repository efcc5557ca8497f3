"""A file's pixels, decoded and rescaled."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid

from ...errors import InputError
from .frames import frame_value, number

_TRANSFORM = "PixelValueTransformationSequence"


def load(path: Path, pixels: bool = True) -> Dataset:
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:  # a file with no preamble may not say how it is encoded
        is_implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
    return dataset


def rescaled_frames(path: Path, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """The frames as (row, column), each with its own slope and intercept applied."""
    try:
        dataset = load(path)
        if dataset.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit:
            yield from _through_itk(path)[list(indices)]
            return
        stored = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
        if dataset.get("PhotometricInterpretation") == "MONOCHROME1":  # black and white are exchanged, as ITK does
            stored = ~stored if dataset.PixelRepresentation else 2**dataset.BitsStored - 1 - stored
        for index in indices:
            slope = frame_value(dataset, index, _TRANSFORM, "RescaleSlope") or dataset.get("DoseGridScaling")
            intercept = frame_value(dataset, index, _TRANSFORM, "RescaleIntercept")
            yield stored[index] * np.float64(number(slope, 1)) + number(intercept)
    except Exception as error:  # each decoder has its own ways to fail
        reason = " ".join(str(error).split())
        raise InputError(f"{path}: cannot be read ({reason}). Copy or export the file again.") from error


def _through_itk(path: Path) -> np.ndarray:
    """pydicom's only decoder of 12-bit lossy JPEG is under the GPL. ITK has one, and rescales by itself."""
    import SimpleITK as sitk

    return sitk.GetArrayFromImage(sitk.ReadImage(str(path), sitk.sitkFloat32, "GDCMImageIO"))
