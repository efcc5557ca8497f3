"""The series that a result refers to: its headers, and a label map on its own slices."""

from collections.abc import Callable, Iterator

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import DA, TM

from ...errors import InputError
from ..volume import Volume
from .frames import Frame
from .headers import Header, text
from .pixels import load
from .series import Series, Slice
from .volumes import slice_heights, slice_order

UNICODE = "ISO_IR 192"
_NEEDED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID")
# A result must have these, if only empty. Anonymisers remove them, or fill them with words.
_MAY_BE_EMPTY: dict[str, Callable[[str], object]] = {
    "PatientID": str,
    "PatientName": str,
    "PatientBirthDate": DA,
    "PatientSex": ["M", "F", "O", ""].index,
    "AccessionNumber": str,
    "StudyID": str,
    "StudyDate": DA,
    "StudyTime": TM,
}


def _first_channel(series: Series) -> list[Slice]:
    return [min(slices, key=slice_order) for slices in series.places]


def slices_of(label: np.ndarray, like: Volume) -> Iterator[tuple[Header, Frame, np.ndarray]]:
    """Each slice of the series that `like` was read from, with its plane of the label map."""
    planes = slice_heights(like.header, like.placement).round().astype(int)
    for (header, frame), plane in zip(_first_channel(like.header), planes, strict=True):
        yield header, frame, label[:, :, plane]


def source_datasets(series: Series) -> list[Dataset]:
    """The headers of the files that `slices_of` goes through, in its order."""
    datasets = [load(path, pixels=False) for path in dict.fromkeys(file.path for file, _ in _first_channel(series))]
    first = datasets[0]
    if missing := [keyword for keyword in _NEEDED if not text(first, keyword)]:
        raise InputError(
            f"{series.first.path}: has no {missing[0]}, by which a DICOM result would refer to it. "
            "Export it with its UIDs, or choose another format."
        )
    first.decode()  # its text is copied into a file in another character set
    for keyword, parse in _MAY_BE_EMPTY.items():
        try:
            parse(text(first, keyword))
            first.setdefault(keyword, "")
        except ValueError:
            setattr(first, keyword, "")
    return datasets
