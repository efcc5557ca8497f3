"""MetaImage, through SimpleITK."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..volume import LPS, Volume, check_size
from . import channels_first


def read(path: Path, key: str) -> Volume:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    check_size((*reader.GetSize(), reader.GetNumberOfComponents()), path)
    return from_itk(reader.Execute())


def from_itk(image: sitk.Image) -> Volume:
    dims, array = image.GetDimension(), sitk.GetArrayFromImage(image)
    array = array.transpose(*reversed(range(dims)), *range(dims, array.ndim))
    spatial, affine = min(dims, 3), np.eye(4)
    matrix = np.reshape(image.GetDirection(), (dims, dims)) * image.GetSpacing()
    affine[:spatial, :spatial], affine[:spatial, 3] = matrix[:spatial, :spatial], image.GetOrigin()[:spatial]
    return Volume(channels_first(array), LPS @ affine)


def write(path: Path, label: np.ndarray, like: Volume) -> None:
    assert like.affine is not None and like.spacing is not None
    image, affine = sitk.GetImageFromArray(label.T), LPS @ like.affine
    image.SetSpacing(like.spacing.tolist())
    image.SetDirection((affine[:3, :3] / like.spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    sitk.WriteImage(image, str(path), useCompression=True)
