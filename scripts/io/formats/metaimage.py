"""MetaImage, through SimpleITK."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ..names import printable
from ..volume import LPS, MARK, Volume, check_size
from . import channels_first


@contextmanager
def _name_for_itk(path: Path) -> Iterator[str]:
    """SimpleITK takes only UTF-8 names, so any other is reached through a link."""
    if printable(path) == str(path):
        yield str(path)
        return
    with TemporaryDirectory() as scratch:
        link = Path(scratch, "link.mha")
        if printable(path.name) == path.name:
            link.symlink_to(path.parent.absolute())
            yield str(link / path.name)
        elif path.suffix.lower() == link.suffix:
            link.symlink_to(path.absolute())
            yield str(link)
        else:
            raise InputError(f"{path}: its name is not UTF-8, which a detached header needs. Rename it.")


def read(path: Path, key: str) -> Volume:
    with _name_for_itk(path) as name:
        reader = sitk.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(name)
        reader.ReadImageInformation()
        check_size((*reader.GetSize(), reader.GetNumberOfComponents()), path)
        mark = reader.GetMetaData(MARK) if reader.HasMetaDataKey(MARK) else ""
        return replace(from_itk(reader.Execute()), mark=mark)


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
    if like.mark:
        image.SetMetaData(MARK, like.mark)
    with _name_for_itk(path) as name:
        try:
            sitk.WriteImage(image, name, useCompression=True)
            sitk.ReadImage(name)  # on a full disk, ITK may leave a short file and say nothing
        except RuntimeError as error:
            raise OSError(errno.ENOSPC, "the file could not be written whole", str(path)) from error
