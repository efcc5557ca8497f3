"""Small DICOM files, written element by element so that they owe nothing to the code under test."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

LPS = np.diag([-1.0, -1, 1, 1])
AXIAL = np.array([[0.8, 0, 0, -7], [0, 1.1, 0, 12], [0, 0, 2.5, 40], [0, 0, 0, 1]])  # from voxels to LPS


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def save(dataset, path, preamble=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    if preamble:
        dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
    dataset.save_as(path, implicit_vr=not preamble, little_endian=True, enforce_file_format=preamble)
    return path


def rounded(values):
    return [round(float(value), 6) for value in values]


def new_study(patient="P1"):
    return {"PatientID": patient, "StudyInstanceUID": uid.generate_uid(), "FrameOfReferenceUID": uid.generate_uid()}


def geometry(affine):
    sides = np.linalg.norm(affine[:3, :2], axis=0)
    return {
        "PixelSpacing": rounded(sides[::-1]),
        "ImageOrientationPatient": rounded((affine[:3, :2] / sides).T.ravel()),
    }


def picture(voxels, **attributes):
    """A file with the voxels (column, row, frame) as signed 16-bit numbers."""
    dataset = item(SOPClassUID=uid.CTImageStorage, SOPInstanceUID=uid.generate_uid(), Modality="CT", SamplesPerPixel=1)
    dataset.update({"Columns": voxels.shape[0], "Rows": voxels.shape[1], "PhotometricInterpretation": "MONOCHROME2"})
    dataset.update({"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 1})
    dataset.update({"PixelData": voxels.astype("<i2").T.tobytes(), **attributes})
    return dataset


def slices(voxels, affine=AXIAL, heights=None, **attributes):
    shared = new_study() | {"SeriesInstanceUID": uid.generate_uid()} | geometry(affine) | attributes
    return [
        picture(
            voxels[:, :, k], InstanceNumber=k + 1, ImagePositionPatient=rounded(affine[:3] @ [0, 0, z, 1]), **shared
        )
        for k, z in enumerate(range(voxels.shape[2]) if heights is None else heights)
    ]


def save_all(datasets, folder, preamble=True):
    """Under names with no extension, which say nothing of their series or order."""
    for dataset in datasets:
        save(dataset, folder / f"I{dataset.SOPInstanceUID[-12:]}", preamble)
    return folder


def with_frames(dataset, affine, frames):
    """`frames` has each frame's height in voxels, and its other functional groups."""
    plane = geometry(affine)
    measures = item(PixelSpacing=plane.pop("PixelSpacing"), SliceThickness=round(np.linalg.norm(affine[:3, 2]), 6))
    dataset.NumberOfFrames = len(frames)
    dataset.SharedFunctionalGroupsSequence = [
        item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[item(**plane)])
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=rounded(affine[:3] @ [0, 0, z, 1]))], **groups)
        for z, groups in frames
    ]
    return dataset


def study_of(source):
    return {key: source.get(key) for key in ("PatientID", "StudyInstanceUID", "FrameOfReferenceUID")}


def box(low, high, k):
    """The outline around the pixels from `low` up to, but without, `high` in slice `k`."""
    (i0, j0), (i1, j1) = np.subtract(low, 0.5), np.subtract(high, 0.5)
    return np.array([[i0, j0, k], [i1, j0, k], [i1, j1, k], [i0, j1, k]])


def structure_set(source, regions, affine=AXIAL, kind="CLOSED_PLANAR"):
    """`regions` has each name's outlines, in voxels of the series that the slice `source` is in."""

    def contour(outline):
        points = outline @ affine[:3, :3].T + affine[:3, 3]
        return item(ContourGeometricType=kind, NumberOfContourPoints=len(points), ContourData=rounded(points.ravel()))

    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=source.SeriesInstanceUID)])
    frame = item(FrameOfReferenceUID=source.FrameOfReferenceUID, RTReferencedStudySequence=[study])
    dataset = item(SOPClassUID=uid.RTStructureSetStorage, Modality="RTSTRUCT", **study_of(source))
    dataset.update({"SOPInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid()})
    dataset.ReferencedFrameOfReferenceSequence = [frame]
    dataset.StructureSetROISequence = [item(ROINumber=n, ROIName=name) for n, name in enumerate(regions, 1)]
    dataset.ROIContourSequence = [
        item(ReferencedROINumber=n, ContourSequence=list(map(contour, outlines)))
        for n, outlines in enumerate(regions.values(), 1)
    ]
    dataset.RTROIObservationsSequence = [item(ReferencedROINumber=n + 1) for n in range(len(regions))]
    return dataset


def segmentation(source, masks, affine=AXIAL, kind="BINARY"):
    """`masks` has each name's voxels. Empty frames are left out, and the rest run backwards."""
    layers = dict(enumerate(masks.values(), 1))
    if kind == "LABELMAP":
        layers = {None: sum(number * mask for number, mask in layers.items())}
    drawn = [(n, k) for n, layer in layers.items() for k in range(layer.shape[2])[::-1] if layer[:, :, k].any()]
    pixels = np.stack([layers[n][:, :, k] for n, k in drawn], -1).astype(np.uint8)
    dataset = picture(pixels, SOPClassUID=uid.SegmentationStorage, Modality="SEG", **study_of(source))
    bits = 1 if kind == "BINARY" else 8
    dataset.update({"BitsAllocated": bits, "BitsStored": bits, "HighBit": bits - 1, "PixelRepresentation": 0})
    dataset.PixelData = (np.packbits(pixels.T, bitorder="little") if bits == 1 else pixels.T).tobytes()
    dataset.update({"SegmentationType": kind, "SeriesInstanceUID": uid.generate_uid()})
    if kind == "FRACTIONAL":
        dataset.MaximumFractionalValue = 200
    dataset.SegmentSequence = [item(SegmentNumber=n, SegmentLabel=name) for n, name in enumerate(masks, 1)]
    dataset.ReferencedSeriesSequence = [item(SeriesInstanceUID=source.SeriesInstanceUID)]
    owners = [{"SegmentIdentificationSequence": [item(ReferencedSegmentNumber=n)]} if n else {} for n, _ in drawn]
    return with_frames(dataset, affine, [(k, owner) for (_, k), owner in zip(drawn, owners, strict=True)])
