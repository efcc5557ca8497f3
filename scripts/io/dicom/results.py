"""A label map as a DICOM SEG or an RTSTRUCT, in the study of the series that it was predicted from."""

import io
import warnings
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

import highdicom
import numpy as np
from nibabel.affines import apply_affine
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from ... import __version__
from ...labels.overlaps import class_mask, voxels_by_class
from ..volume import Volume
from .headers import MANUFACTURER
from .polygons import trace
from .seg import VALUE_NOTE
from .sources import UNICODE, slices_of, source_datasets

warnings.filterwarnings("ignore", ".*unlikely to represent the intended person name")  # it is the source's, as it is

Segments = Mapping[int, tuple[str, tuple[float, float, float]]]  # by label value: the name and the colour

_DESCRIPTION = "dcpseg automatic segmentation"
_SERIES_NUMBER = 9000  # sorts after a scanner's own series
_TISSUE = Code("85756007", "SCT", "Tissue")  # a class's name does not say what kind of thing it is
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # by which structure sets refer to a study
_LONG_STRING = 64  # bytes


def write_seg(path: Path, label: np.ndarray, like: Volume, segments: Segments) -> None:
    """A binary segmentation, the kind that every viewer reads."""
    sources = source_datasets(like.header)
    slices = list(slices_of(label, like))
    if "NumberOfFrames" in sources[0]:  # a multi-frame source is matched frame for frame
        slices.sort(key=lambda entry: entry[1].index)
    pixels = np.stack([plane.T for *_, plane in slices])
    if like.overlaps:
        pixels = np.stack([class_mask(pixels, value, like.overlaps) for value in segments], -1)
    else:
        numbers = np.zeros(max(segments) + 1, np.uint8)
        numbers[list(segments)] = range(1, len(segments) + 1)
        pixels = numbers[pixels]
    first = slices[0][1]
    step = round(float(np.diff(like.header.positions @ first.affine()[:3, 2]).min()), 6)
    measures = highdicom.PixelMeasuresSequence(first.spacing[::-1], step, step)
    orientation = highdicom.PlaneOrientationSequence("PATIENT", first.axes)
    positions = [highdicom.PlanePositionSequence("PATIENT", frame.position) for _, frame, _ in slices]
    if "NumberOfFrames" in sources[0]:
        _share_geometry(sources[0], measures, orientation)
    sources[0].setdefault("SliceThickness", step)
    result = highdicom.seg.Segmentation(
        sources,
        pixels,
        "BINARY",
        [_describe(number, value, *segments[value]) for number, value in enumerate(segments, 1)],
        pixel_measures=measures,
        plane_orientation=orientation,
        plane_positions=positions,
        omit_empty_frames=bool(pixels.any()),
        content_label="DCPSEG",
        device_serial_number="0",
        **_identity(),
    )
    _save(result, path)


def _share_geometry(source: Dataset, measures: Sequence[Dataset], orientation: Sequence[Dataset]) -> None:
    """highdicom looks for these among the shared groups, but scanners repeat them in every frame."""
    source.SharedFunctionalGroupsSequence = [
        _item(PixelMeasuresSequence=measures, PlaneOrientationSequence=orientation)
    ]


def _describe(number: int, value: int, name: str, colour: tuple[float, ...]) -> highdicom.seg.SegmentDescription:
    algorithm = highdicom.AlgorithmIdentificationSequence(MANUFACTURER, _ARTIFICIAL_INTELLIGENCE, __version__)
    shade = highdicom.color.CIELabColor.from_rgb(*_bytes(colour))
    segment = highdicom.seg.SegmentDescription(
        number, dicom_name(name), _TISSUE, _TISSUE, "AUTOMATIC", algorithm, display_color=shade
    )
    segment.SegmentDescription = VALUE_NOTE.format(value)
    return segment


def write_rtstruct(path: Path, label: np.ndarray, like: Volume, segments: Segments) -> None:
    """Contours run between the voxels, so that filling them gives the label map back."""
    sources = {dataset.SOPInstanceUID: dataset for dataset in source_datasets(like.header)}
    source = next(iter(sources.values()))
    # The explicit encoding would limit a contour to about 2,000 points.
    result = highdicom.base.SOPClass(
        source.StudyInstanceUID,
        sop_class_uid=uid.RTStructureSetStorage,
        modality="RTSTRUCT",
        transfer_syntax_uid=uid.ImplicitVRLittleEndian,
        **_identity(),
    )
    result.copy_patient_and_study_information(source)
    contours: dict[int, list[Dataset]] = {value: [] for value in segments}
    for header, frame, plane in slices_of(label, like):
        image = _reference(sources[header.instance], frame.index)
        for value in voxels_by_class(plane, like.overlaps):
            for outline in trace(class_mask(plane, value, like.overlaps)):
                points = apply_affine(frame.affine(), np.pad(outline, ((0, 0), (0, 1))))
                contours[value].append(_contour(points, image))
    now = datetime.now()
    series = _item(
        SeriesInstanceUID=source.SeriesInstanceUID, ContourImageSequence=[*map(_reference, sources.values())]
    )
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=source.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    frame_of_reference = source.FrameOfReferenceUID
    result.update(
        _item(
            OperatorsName="",
            FrameOfReferenceUID=frame_of_reference,
            PositionReferenceIndicator=source.get("PositionReferenceIndicator", ""),
            StructureSetLabel=MANUFACTURER,
            StructureSetDate=f"{now:%Y%m%d}",
            StructureSetTime=f"{now:%H%M%S}",
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[
                _item(FrameOfReferenceUID=frame_of_reference, RTReferencedStudySequence=[study])
            ],
        )
    )
    _add_regions(result, segments, contours)
    _save(result, path)


def _add_regions(result: Dataset, segments: Segments, contours: dict[int, list[Dataset]]) -> None:
    result.StructureSetROISequence = []
    result.ROIContourSequence = []
    result.RTROIObservationsSequence = []
    for value, (name, colour) in segments.items():
        result.StructureSetROISequence.append(
            _item(
                ROINumber=value,
                ROIName=dicom_name(name),
                ReferencedFrameOfReferenceUID=result.FrameOfReferenceUID,
                ROIGenerationAlgorithm="AUTOMATIC",
                ROIGenerationDescription=f"{MANUFACTURER} {__version__}",
            )
        )
        drawn = {"ContourSequence": contours[value]} if contours[value] else {}
        result.ROIContourSequence.append(_item(ReferencedROINumber=value, ROIDisplayColor=_bytes(colour), **drawn))
        result.RTROIObservationsSequence.append(
            _item(ObservationNumber=value, ReferencedROINumber=value, RTROIInterpretedType="", ROIInterpreter="")
        )


def _contour(points: np.ndarray, image: Dataset) -> Dataset:
    contour = _item(ContourImageSequence=[image], ContourGeometricType="CLOSED_PLANAR")
    contour.NumberOfContourPoints = len(points)
    contour.ContourData = [f"{x:.4f}" for x in points.ravel()]
    return contour


def _reference(source: Dataset, index: int | None = None) -> Dataset:
    item = _item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID)
    if index is not None and "NumberOfFrames" in source:
        item.ReferencedFrameNumber = index + 1
    return item


def _save(result: Dataset, path: Path) -> None:
    content = io.BytesIO()  # pydicom would hide that a disk is full behind the tag that it was writing
    result.save_as(content, enforce_file_format=True)
    path.write_bytes(content.getvalue())


def _identity() -> dict:
    return {
        "series_instance_uid": uid.generate_uid(None),
        "sop_instance_uid": uid.generate_uid(None),
        "series_number": _SERIES_NUMBER,
        "instance_number": 1,
        "series_description": _DESCRIPTION,
        "manufacturer": MANUFACTURER,
        "manufacturer_model_name": MANUFACTURER,
        "software_versions": __version__,
        "specific_character_set": UNICODE,
    }


def dicom_name(name: str) -> str:
    """A class's name as DICOM can hold it: on one line, with no backslash, and not too long."""
    return " ".join(name.replace("\\", "/").split()).encode()[:_LONG_STRING].decode(errors="ignore")


def _bytes(colour: tuple[float, ...]) -> list[int]:
    return [round(255 * part) for part in colour]


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
