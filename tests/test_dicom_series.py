"""DICOM series, as scanners and archives export them."""

import shutil

import gdcm
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import AXIAL, LPS, item, new_study, picture, save, save_all, slices, structure_set, with_frames
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat
from pydicom import uid

from dcpseg.scripts.errors import InputError
from dcpseg.scripts.io import formats
from dcpseg.scripts.io.dicom import index
from dcpseg.scripts.io.dicom.volumes import read_series

VOXELS = np.random.default_rng(0).integers(-900, 2000, (34, 33, 6))
OBLIQUE = from_matvec(euler2mat(0.3, -0.2, 1.1)) @ AXIAL


def assert_reads(path, voxels=VOXELS, affine=AXIAL):
    volume = formats.read(path)
    np.testing.assert_allclose(volume.data, np.reshape(voxels, (-1, *volume.shape)), rtol=1e-6)
    np.testing.assert_allclose(volume.affine, LPS @ affine, atol=1e-4)


def tree_of(root):
    folders = {file.parent for file in root.rglob("*") if file.is_file()}
    return index.index_tree({folder: [f for f in folder.iterdir() if f.is_file()] for folder in sorted(folders)})


@pytest.mark.parametrize("shade", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(("signed", "bits"), [(0, 12), (1, 16)])
def test_a_series_has_the_voxels_and_grid_that_itk_gives_it(tmp_path, shade, signed, bits):
    stored = {"PhotometricInterpretation": shade, "PixelRepresentation": signed, "BitsStored": bits}
    stored["HighBit"] = bits - 1
    datasets = slices(VOXELS if signed else abs(VOXELS), OBLIQUE, **stored)
    for k, dataset in enumerate(datasets):
        dataset.update({"RescaleSlope": 0.37 + k, "RescaleIntercept": -1024})
    folder = save_all(datasets, tmp_path)
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)), sitk.sitkFloat32)
    ours = formats.read(folder)
    np.testing.assert_array_equal(ours.data[0], sitk.GetArrayFromImage(theirs).T)
    corner = theirs.TransformIndexToPhysicalPoint((9, 8, 5))
    np.testing.assert_allclose(apply_affine(LPS @ ours.affine, (9, 8, 5)), corner, atol=1e-4)


def test_what_else_lies_in_the_folder_changes_nothing(tmp_path):
    datasets = slices(VOXELS)
    folder = save_all(datasets, tmp_path, preamble=False)
    shutil.copy(next(folder.iterdir()), folder / "copy (1)")
    datasets[2].update({"SOPInstanceUID": uid.generate_uid(), "InstanceNumber": 99})
    save(datasets[2], folder / "sent again")
    scout = slices(VOXELS, OBLIQUE, SeriesInstanceUID=datasets[0].SeriesInstanceUID, ImageType=["A", "B", "LOCALIZER"])
    save_all(scout, folder)
    save(structure_set(datasets[0], {"a": []}), folder / "RS.dcm")
    save(item(SOPClassUID=uid.MediaStorageDirectoryStorage, SOPInstanceUID="1.2"), folder / "DIRFILE")
    save(item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="1.3"), folder / "report.dcm")
    save(picture(VOXELS[:, :, 0], SOPClassUID=uid.SecondaryCaptureImageStorage), folder / "summary")
    save(with_frames(picture(VOXELS[..., :2], SOPClassUID=uid.RTDoseStorage), AXIAL, [(0, {}), (1, {})]), folder / "RD")
    assert_reads(folder)


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"])
def test_compressed_slices(tmp_path, syntax):
    for file in save_all(slices(VOXELS), tmp_path).iterdir():
        reader = gdcm.ImageReader()
        reader.SetFileName(str(file))
        assert reader.Read()
        change = gdcm.ImageChangeTransferSyntax()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer = gdcm.ImageWriter()
        writer.SetFileName(str(file))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        assert pydicom.dcmread(file).file_meta.TransferSyntaxUID.is_compressed
    assert_reads(tmp_path)


def test_enhanced_frames_are_sorted_and_rescaled_and_echoes_become_channels(tmp_path):
    order = [(k, echo) for k in (4, 0, 2, 5, 1, 3) for echo in (9, 4)]
    frames = [
        (
            k,
            {
                "MREchoSequence": [item(EffectiveEchoTime=echo)],
                "PixelValueTransformationSequence": [item(RescaleSlope=k + 1, RescaleIntercept=echo)],
            },
        )
        for k, echo in order
    ]
    dataset = with_frames(picture(VOXELS[:, :, [k for k, _ in order]]), OBLIQUE, frames)
    scaled = VOXELS * np.arange(1, 7)
    assert_reads(save(dataset, tmp_path / "scan.dcm"), [scaled + 4, scaled + 9], OBLIQUE)


def test_spect_frames_step_from_the_first(tmp_path):
    detector = item(ImagePositionPatient=[-7, 12, 52.5], ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    stack = {"NumberOfFrames": 6, "PixelSpacing": [1.1, 0.8], "SpacingBetweenSlices": -2.5}
    dataset = picture(VOXELS[:, :, ::-1], Modality="NM", DetectorInformationSequence=[detector], **stack)
    assert_reads(save(dataset, tmp_path / "spect.dcm"))


def test_two_echoes_are_never_one_volume(tmp_path):
    datasets = slices(VOXELS)
    for k, dataset in enumerate(datasets):
        dataset.EchoTime = (10, 80)[k % 2]
    with pytest.raises(InputError, match="different echoes"):
        formats.read(save_all(datasets, tmp_path))


def test_time_points_that_are_alike_in_places_stay_apart(tmp_path):
    later = VOXELS + (np.arange(6) > 2)
    series = new_study() | {"SeriesInstanceUID": "1.2.3"}
    datasets = slices(later, AcquisitionNumber=2, **series) + slices(VOXELS, AcquisitionNumber=1, **series)
    assert_reads(save_all(datasets, tmp_path / "whole"), [VOXELS, later])
    with pytest.raises(InputError, match="1 to 2 different images"):
        formats.read(save_all(datasets[:-1], tmp_path / "cut"))


@pytest.mark.parametrize("degrees", [1, -18.5])
def test_tilted_slices_lie_at_their_positions(tmp_path, degrees):
    tilted = AXIAL.copy()
    tilted[:3, :2] = euler2mat(x=np.radians(degrees)) @ AXIAL[:3, :2]
    assert_reads(save_all(slices(VOXELS, tilted), tmp_path), affine=tilted)


def test_a_change_of_spacing_is_evened_out_but_a_gap_is_refused(tmp_path):
    heights = [0, 1, 2, 4, 6, 8]
    ramp = np.broadcast_to(heights, VOXELS.shape)
    assert_reads(save_all(slices(ramp, heights=heights), tmp_path / "whole"), np.broadcast_to(range(9), (34, 33, 9)))
    renumbered = slices(VOXELS, heights=[0, 1, 2, 4, 5, 6])
    thinned = slices(np.zeros((4, 4, 9)))
    for name, datasets in (("renumbered", renumbered), ("thinned", [thinned[k] for k in heights])):
        with pytest.raises(InputError, match="unevenly spaced"):
            formats.read(save_all(datasets, tmp_path / name))


@pytest.mark.parametrize("length", [0, 140, 500, -10])
def test_a_last_slice_that_is_cut_short_is_named(tmp_path, length):
    *datasets, last = slices(VOXELS)
    file = save(last, save_all(datasets, tmp_path) / "last.dcm")
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(InputError, match=r"last\.dcm: cannot be read"):
        formats.read(tmp_path)


@pytest.mark.parametrize(
    ("changes", "injected", "half_lives"),
    [
        ({}, "090000", 1),
        ({"SeriesTime": "170000"}, "090000", 1),  # overwritten by later processing
        ({"SeriesTime": "010000", "AcquisitionTime": "010000"}, "230000", 1),  # past midnight
        ({"DecayCorrection": "ADMIN"}, "090000", 0),
        ({"DecayCorrection": "NONE", "AcquisitionTime": "130000"}, "090000", 2),
        ({"PatientWeight": None}, "090000", None),
        ({"Units": "GML"}, "090000", None),
    ],
)
def test_pet_comes_as_suv_where_the_header_allows(tmp_path, changes, injected, half_lives):
    drug = item(RadionuclideTotalDose=3.5e8, RadionuclideHalfLife=7200, RadiopharmaceuticalStartTime=injected)
    header = {"Modality": "PT", "Units": "BQML", "DecayCorrection": "START", "PatientWeight": 70}
    header |= {"SeriesDate": "20240301", "SeriesTime": "110000", "AcquisitionTime": "110000"}
    folder = save_all(slices(VOXELS, RadiopharmaceuticalInformationSequence=[drug], **header | changes), tmp_path)
    assert_reads(folder, VOXELS if half_lives is None else VOXELS * 70_000 / (3.5e8 / 2**half_lives))


def test_a_tree_is_grouped_by_header_and_each_header_is_read_once(tmp_path, monkeypatch):
    scans = {f"scan {n}": VOXELS + n for n in range(3)}
    for description, voxels in scans.items():
        datasets = slices(voxels, SeriesDescription=description)
        spread = description == "scan 2"
        save_all(datasets[::2], tmp_path / "a")
        save_all(datasets[1::2], tmp_path / ("b/c" if spread else "a"))
    opened = []
    read_header = index.read_header
    monkeypatch.setattr(index, "read_header", lambda path: opened.append(path) or read_header(path))
    tree = tree_of(tmp_path)
    found = {s.first.description: read_series(index.series_at(index.address(s)), "").data[0] for s in tree.series}
    np.testing.assert_equal(found, scans)
    assert len(opened) == len(set(opened)) == 18


def test_scans_that_an_anonymiser_gave_one_uid_stay_apart(tmp_path):
    same = new_study("anonymous") | {"SeriesInstanceUID": "1.2.3"}
    for n in range(2):
        save_all(slices(VOXELS + n, **same), tmp_path / str(n))
    assert [index.address(series) for series in tree_of(tmp_path).series] == [(tmp_path / "0",), (tmp_path / "1",)]
    assert index.patient_of(tmp_path / "0") == ""
