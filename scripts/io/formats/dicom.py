"""A DICOM series in a folder, or one multi-frame file, through SimpleITK. Predictions go out as NIfTI."""

from pathlib import Path

import SimpleITK as sitk

from ...errors import InputError
from ..volume import Volume, check_size
from . import is_dicom
from .metaimage import from_itk

_POSITION = "0020|0032"


def read(path: Path, key: str) -> Volume:
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    files = _series(path) if path.is_dir() else [str(path)]
    first = sitk.ImageFileReader()
    first.SetImageIO("GDCMImageIO")
    first.SetFileName(files[0])
    first.ReadImageInformation()
    check_size((*first.GetSize(), len(files)), path)
    # Slices may each have their own rescale slope, so no integer type is safe for them all.
    if len(files) == 1:
        return from_itk(sitk.ReadImage(files[0], sitk.sitkFloat32, "GDCMImageIO"))
    reader = sitk.ImageSeriesReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetOutputPixelType(sitk.sitkFloat32)
    reader.SetFileNames(files)
    reader.MetaDataDictionaryArrayUpdateOn()
    image = reader.Execute()
    for index in range(len(files)):
        position = [float(x) for x in reader.GetMetaData(index, _POSITION).split("\\")]
        if abs(image.TransformPhysicalPointToContinuousIndex(position)[2] - index) > 0.2:
            raise InputError(f"{path}: its slices are unevenly spaced. Some are missing or doubled: export it again.")
    return from_itk(image)


def _series(folder: Path) -> list[str]:
    series = sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
    if len(series) != 1:
        raise InputError(f"{folder}: holds {len(series)} DICOM series. Give each series a folder of its own.")
    files = list(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), series[0]))
    used = {Path(file).name for file in files}
    for file in sorted(folder.iterdir()):
        if file.name not in used and not file.name.startswith(".") and is_dicom(file):
            raise InputError(f"{file}: cannot be read as a slice of its series. Copy it again, or move it away.")
    return files
