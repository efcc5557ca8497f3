"""The frames of a DICOM file: where each lies, and what tells it from another in the same place."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from pydicom import Dataset
from pydicom.multival import MultiValue

SAME_DIRECTION = 2e-3  # direction cosines are often rounded to three decimals, and not alike in every file

Numbers = tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Frame:
    """One 2D picture in a file."""

    index: int  # within its file
    position: Numbers  # of the first pixel's centre
    axes: Numbers  # the direction along a row, then that down a column
    spacing: Numbers  # along a row, then down a column
    echo: float  # the echo's time, or else its number
    image_type: str
    moment: Numbers  # the time point, trigger time and acquisition, which order the volumes of one series
    instance_number: float

    def is_along(self, axes: Numbers) -> bool:
        return all(abs(ours - theirs) < SAME_DIRECTION for ours, theirs in zip(self.axes, axes, strict=True))

    def affine(self) -> np.ndarray:
        """From (column, row, millimetres along the normal) to LPS. Rounded axes are squared up as by ITK."""
        normal = _unit(np.cross(self.axes[:3], self.axes[3:]))
        along = _unit(np.cross(self.axes[3:], normal))
        columns = [along * self.spacing[0], np.cross(normal, along) * self.spacing[1], normal]
        return from_matvec(np.transpose(columns), self.position)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector * (1 / np.sqrt((vector**2).sum()))


def frame_value(dataset: Dataset, index: int, group: str, keyword: str) -> Any:
    """An attribute of one frame: from its own functional group, the shared one, or the file's top level."""
    own = dataset.get("PerFrameFunctionalGroupsSequence")
    shared = dataset.get("SharedFunctionalGroupsSequence")
    for groups in (own and own[index], shared and shared[0]):
        if groups and (items := groups.get(group)) and items[0].get(keyword) is not None:
            return items[0].get(keyword)
    return dataset.get(keyword)


def numbers(value: Any) -> Numbers:
    """An attribute's numbers. There are none if it is missing, empty or no number."""
    try:
        return tuple(map(float, value if isinstance(value, MultiValue | list) else [value]))
    except (TypeError, ValueError):
        return ()


def number(value: Any, default: float = 0.0) -> float:
    return (*numbers(value), default)[0]


def frames_of(dataset: Dataset) -> list[Frame]:
    """The file's frames, or none if it does not say where they lie."""
    frames = [_frame(dataset, index) for index in range(int(number(dataset.get("NumberOfFrames"), 1)))]
    placed = all((len(frame.position), len(frame.axes), len(frame.spacing)) == (3, 6, 2) for frame in frames)
    return frames if placed else []


@lru_cache(maxsize=256, typed=True)
def _shared(value: Any) -> Any:
    """The first copy of an equal value, so that a series' frames hold one between them."""
    return value


def _frame(dataset: Dataset, index: int) -> Frame:
    def value(group: str, keyword: str) -> Any:
        return frame_value(dataset, index, group, keyword)

    position = numbers(value("PlanePositionSequence", "ImagePositionPatient"))
    axes = numbers(value("PlaneOrientationSequence", "ImageOrientationPatient"))
    if "NumberOfFrames" in dataset and "PerFrameFunctionalGroupsSequence" not in dataset:
        position, axes = _place_in_plain_stack(dataset, index, position, axes)
    spacing = value("PixelMeasuresSequence", "PixelSpacing") or dataset.get("NominalScannedPixelSpacing")
    echo = value("MREchoSequence", "EffectiveEchoTime") or dataset.get("EchoTime") or dataset.get("EchoNumbers")
    moment = (
        number(value("FrameContentSequence", "TemporalPositionIndex") or dataset.get("TemporalPositionIdentifier")),
        number(dataset.get("TriggerTime")),
        number(dataset.get("AcquisitionNumber")),
    )
    return Frame(
        index,
        position,
        _shared(axes),
        _shared(numbers(spacing)[::-1]),
        number(echo),
        _shared(str(value("MRImageFrameTypeSequence", "FrameType") or dataset.get("ImageType", ""))),
        _shared(moment),
        number(dataset.get("InstanceNumber")),
    )


def _place_in_plain_stack(dataset: Dataset, index: int, position: Numbers, axes: Numbers) -> tuple[Numbers, Numbers]:
    """SPECT and dose files give only their first frame's place, and the steps from there."""
    if not position and (detectors := dataset.get("DetectorInformationSequence")):
        position = numbers(detectors[0].get("ImagePositionPatient"))
        axes = numbers(detectors[0].get("ImageOrientationPatient"))
    if len(position) != 3 or len(axes) != 6:
        return (), ()
    offsets = numbers(dataset.get("GridFrameOffsetVector"))
    distance = offsets[index] - offsets[0] if offsets else index * number(dataset.get("SpacingBetweenSlices"))
    return tuple(np.add(position, distance * np.cross(axes[:3], axes[3:])).tolist()), axes
