"""What one DICOM file is and where its frames lie, read without its pixels or contours."""

import re
import sys
from collections import Counter
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydicom import Dataset, config, filereader, uid
from pydicom.multival import MultiValue

from .frames import Frame, frames_of

# Scanners bend the standard in harmless ways, such as a text one letter too long. pydicom would warn of each.
config.settings.reading_validation_mode = config.IGNORE

MANUFACTURER = "dcpseg"  # of the files that this program writes
_ROI_CONTOURS = 0x30060039
_PIXELS = (0x7FE00008, 0x7FE00009, 0x7FE00010)  # float, double and integer pixel data
_SCOUT = re.compile(r"locali[sz]er|scout|topogram|surview|scanogram", re.IGNORECASE)
_NOBODY = re.compile(r"(anon(ymi[sz]ed|ymous)?|unknown|none|n/?a|removed|patient|no_?id|id|[\W0_x]*)", re.IGNORECASE)


class Kind(StrEnum):
    """What a file holds, in the words that tell a user why it is passed over."""

    IMAGE = "an image"
    RTSTRUCT = "a structure set"
    SEG = "a segmentation"
    SCOUT = "a scout"
    DOSE = "a dose"
    PICTURE = "a picture with no place in the patient"
    OTHER = "a DICOM directory, report or plan"
    DAMAGED = "damaged"


@dataclass(frozen=True, slots=True)
class Header:
    """The little that is kept of each file, as a tree may hold millions."""

    path: Path
    kind: Kind
    patient: str = ""
    study: str = ""
    series: str = ""
    instance: str = ""
    frame_of_reference: str = ""
    modality: str = ""
    description: str = ""
    number: str = ""  # of the series
    size: tuple[int, int] = (0, 0)  # columns and rows
    frames: tuple[Frame, ...] = ()
    refers_to: frozenset[str] = frozenset()  # of a label: the UIDs of the series and images that it was drawn on
    drawn_on: frozenset[tuple[str, str]] = frozenset()  # those series alone, each after its patient
    predicted: bool = False  # whether dcpseg wrote it. A program that edits it puts its own name there.


def read_header(path: Path) -> Header:
    """The header of a file for which `is_dicom` holds."""
    reached_content = False

    def at_content(tag: int, *_: Any) -> bool:
        nonlocal reached_content
        reached_content = tag == _ROI_CONTOURS or tag in _PIXELS
        return reached_content

    try:
        with path.open("rb") as file:
            return _summarise(path, filereader.read_partial(file, at_content, force=True), reached_content)
    except Exception:  # pydicom has many ways to fail on a damaged file
        return Header(path, Kind.DAMAGED)


def text(dataset: Dataset, keyword: str) -> str:
    value = dataset.get(keyword)
    parts = value if isinstance(value, MultiValue) else ["" if value is None else value]
    return "\\".join(map(str, parts)).strip()


def _summarise(path: Path, dataset: Dataset, has_content: bool) -> Header:
    def shared(keyword: str) -> str:  # one copy of the text serves all of a series' files
        return sys.intern(text(dataset, keyword))

    patient = shared("PatientID")
    header = Header(
        path,
        _kind(dataset, has_content),
        patient="" if _NOBODY.fullmatch(patient) else patient,
        study=shared("StudyInstanceUID"),
        series=shared("SeriesInstanceUID"),
        instance=text(dataset, "SOPInstanceUID"),
        frame_of_reference=shared("FrameOfReferenceUID"),
        modality=shared("Modality"),
        description=shared("SeriesDescription"),
        number=shared("SeriesNumber"),
    )
    if header.kind in (Kind.RTSTRUCT, Kind.SEG):
        return _with_references(header, dataset)
    if header.kind not in (Kind.IMAGE, Kind.DOSE):
        return header
    frames = _in_one_plane(frames_of(dataset))
    if not frames or dataset.get("SamplesPerPixel", 1) != 1:
        return replace(header, kind=Kind.PICTURE)
    if "LOCALIZER" in frames[0].image_type or _SCOUT.search(header.description):
        return replace(header, kind=Kind.SCOUT)
    return replace(header, size=(dataset.Columns, dataset.Rows), frames=frames)


def _kind(dataset: Dataset, has_content: bool) -> Kind:
    sop_class = uid.UID(text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID"))
    if sop_class == uid.RTStructureSetStorage:
        return Kind.RTSTRUCT
    if has_content:
        if "SegmentSequence" in dataset:
            return Kind.SEG
        return Kind.DOSE if sop_class == uid.RTDoseStorage else Kind.IMAGE
    cut_short = "Image Storage" in sop_class.name or sop_class == uid.SegmentationStorage or not len(dataset)
    return Kind.DAMAGED if cut_short else Kind.OTHER


def _in_one_plane(frames: list[Frame]) -> tuple[Frame, ...]:
    """The frames, less one that shows where they lie. None, if they are a set of views from several sides."""
    if len(frames) < 2:
        return tuple(frames)
    usual = Counter(frame.axes for frame in frames).most_common(1)[0][0]
    parallel = tuple(frame for frame in frames if frame.is_along(usual))
    return parallel if len(parallel) >= len(frames) - 1 else ()


def _with_references(header: Header, dataset: Dataset) -> Header:
    found: dict[str, list[str]] = {}
    for name in ("ReferencedSeriesSequence", "ReferencedFrameOfReferenceSequence", "StructureSetROISequence"):
        for item in dataset.get(name) or ():
            for element in item.iterall():
                if element.VR == "UI" and element.value:
                    found.setdefault(element.keyword, []).append(str(element.value))
    frames = found.get("ReferencedFrameOfReferenceUID") or found.get("FrameOfReferenceUID") or [""]
    return replace(
        header,
        frame_of_reference=header.frame_of_reference or frames[0],
        refers_to=frozenset(found.get("SeriesInstanceUID", []) + found.get("ReferencedSOPInstanceUID", [])),
        drawn_on=frozenset((header.patient, series) for series in found.get("SeriesInstanceUID", [])),
        predicted=text(dataset, "Manufacturer") == MANUFACTURER,
    )
