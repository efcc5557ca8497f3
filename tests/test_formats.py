"""Readers and writers, against SimpleITK and nibabel."""

import gzip

import h5py
import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import slicerio
from helpers import AFFINE, from_itk, load, save, save_dicom, scan
from scipy.spatial.transform import Rotation

from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.io import formats
from dcpseg.scripts.labels.overlaps import class_mask

IMAGE, LABEL = scan(0)
OBLIQUE = nib.affines.from_matvec(Rotation.from_euler("xyz", (10, 25, -15), degrees=True).as_matrix()) @ AFFINE


def assert_reads(path, array, affine):
    volume = formats.read(path)
    np.testing.assert_allclose(volume.data[0], array, rtol=1e-6)
    np.testing.assert_allclose(volume.affine, affine, atol=1e-3)


def assert_writes_on_its_grid(path, output):
    volume = formats.read(path)
    label = (volume.data[0] > np.median(volume.data[0])).astype(np.uint8)
    formats.write(output, label, volume)
    array, affine = load(output)
    np.testing.assert_array_equal(array, label)
    np.testing.assert_allclose(affine, volume.affine, atol=1e-3)


GEOMETRY = {"space directions": OBLIQUE[:3, :3].T, "space origin": [4, -5, 6]}
SPACES = ["LPS", "RAS", "LAS", "left-posterior-superior", "right-anterior-superior", "left-anterior-superior"]


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
@pytest.mark.parametrize(
    "header",
    [
        *({"space": space, **GEOMETRY} for space in SPACES),
        {"space dimension": 3, **GEOMETRY},
        {"space": "RAS", "space directions": np.diag([1, 2, 3])},
        {"spacings": [0.5, 0.7, 2]},
        {"encoding": "raw"},
    ],
    ids=str,
)
def test_nrrd_geometry_is_simpleitks(tmp_path, header, name):
    nrrd.write(str(tmp_path / name), IMAGE, dict(header))
    assert_reads(tmp_path / name, *load(tmp_path / name))
    assert_writes_on_its_grid(tmp_path / name, tmp_path / f"out-{name}")


def test_nrrd_in_bzip2(tmp_path):
    for encoding in ("gzip", "bzip2"):
        nrrd.write(str(tmp_path / f"{encoding}.nrrd"), IMAGE, {"space": "LPS", **GEOMETRY, "encoding": encoding})
    assert_reads(tmp_path / "bzip2.nrrd", *load(tmp_path / "gzip.nrrd"))


@pytest.mark.parametrize("kind", ["nifti2", "big-endian", "scaled", "qform", "trailing", "no-form"])
def test_nifti_is_as_nibabel_reads_it(tmp_path, kind):
    image = (nib.Nifti2Image if kind == "nifti2" else nib.Nifti1Image)(
        IMAGE[..., None] if kind == "trailing" else IMAGE,
        OBLIQUE,
        nib.Nifti1Header(endianness=">") if kind == "big-endian" else None,
    )
    if kind == "scaled":
        image.set_data_dtype(np.uint8)
    if kind in ("qform", "no-form"):
        image.set_qform(OBLIQUE, int(kind == "qform"))
        image.set_sform(None, 0)
    nib.save(image, tmp_path / "a.nii.gz")
    stored = nib.load(tmp_path / "a.nii.gz")
    assert_reads(tmp_path / "a.nii.gz", stored.get_fdata().squeeze(), stored.affine)
    formats.write(tmp_path / "out.nii.gz", LABEL, formats.read(tmp_path / "a.nii.gz"))
    written = nib.load(tmp_path / "out.nii.gz")
    np.testing.assert_array_equal(written.dataobj, LABEL)
    np.testing.assert_allclose(written.affine, stored.affine, atol=1e-5)
    assert type(written) is type(stored) and written.get_data_dtype() == np.uint8


@pytest.mark.parametrize("name", ["a.mha", "a.mhd", "a.nii"])
def test_round_trip(tmp_path, name):
    assert_reads(save(tmp_path / name, IMAGE, OBLIQUE), IMAGE, OBLIQUE)
    assert_writes_on_its_grid(tmp_path / name, tmp_path / f"out-{name}")


@pytest.mark.parametrize("suffix", [".dcm", ".IMA", ""])
def test_dicom_series(tmp_path, suffix):
    folder = save_dicom(tmp_path / "series", IMAGE - 1000, OBLIQUE, suffix=suffix or ".1")
    (folder / "Thumbs.db").write_text("x")
    assert_reads(folder, IMAGE - 1000, OBLIQUE)
    assert_writes_on_its_grid(folder, tmp_path / "out.nii.gz")


def test_dicom_series_that_are_incomplete_or_mixed_are_refused(tmp_path):
    with pytest.raises(InputError, match="unevenly spaced"):
        formats.read(save_dicom(tmp_path / "gap", IMAGE, skip=[5]))
    with pytest.raises(InputError, match="holds 2 DICOM series"):
        formats.read(save_dicom(save_dicom(tmp_path / "two", IMAGE), IMAGE, series="1.2.3.5"))
    last = save_dicom(tmp_path / "cut", IMAGE) / "1.2.3.4-77.dcm"
    last.write_bytes(last.read_bytes()[:140])
    with pytest.raises(InputError, match="cannot be read"):
        formats.read(last.parent)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "first.h5", "last.h5"])
def test_channels_in_one_file(tmp_path, name):
    channels = np.stack([IMAGE, -IMAGE], -1)
    if name.endswith(".h5"):
        with h5py.File(tmp_path / name, "w") as file:
            file["image"] = channels if name == "last.h5" else np.moveaxis(channels, -1, 0)
    elif name == "a.nii.gz":
        save(tmp_path / name, channels)
    else:
        sitk.WriteImage(sitk.Compose([sitk.GetImageFromArray(x.T) for x in (IMAGE, -IMAGE)]), str(tmp_path / name))
    np.testing.assert_array_equal(formats.read(tmp_path / name).data, [IMAGE, -IMAGE])


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "zipped.mha", "zipped.nrrd", "a.h5"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_truncated_files_are_named(tmp_path, name, kept):
    path = tmp_path / name
    if name == "a.h5":
        with h5py.File(path, "w") as file:
            file["image"] = IMAGE
    else:
        sitk.WriteImage(sitk.GetImageFromArray(IMAGE), str(path), "zipped" in name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: cannot be read"):
        formats.read(path)


def test_headers_past_the_limit_are_refused_without_allocating(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: float\ndimension: 3\nsizes: 30000 30000 30000\nencoding: raw\nendian: little\n\n"
    )
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 30000 30000 30000\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("image", (30000,) * 3, "f4", chunks=True)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"30000x30000x30000.* past the limit"):
            formats.read(path)


def test_public_files_agree_with_simpleitk(shared_data):
    files = [file for file in sorted((shared_data / "formats").glob("*/*")) if formats.extension(file)]
    stand_ins = {"BallBinary30x30x30_bz2.nrrd": "BallBinary30x30x30_gz.nrrd"}  # ITK has no bzip2
    assert len(files) > 15
    for file in files:
        if file.name == "SegmentationOverlapping.seg.nrrd":
            volume, layered = formats.read(file), slicerio.read_segmentation(str(file))
            for value, segment in zip(volume.segments, layered["segments"], strict=True):
                expected = layered["voxels"][segment["layer"]] == segment["labelValue"]
                np.testing.assert_array_equal(class_mask(volume.data[0], value, volume.overlaps), expected)
            continue
        volume = formats.read(file)
        if file.name == "example_nifti2.nii.gz":  # nor NIfTI-2
            np.testing.assert_array_equal(np.moveaxis(volume.data, 0, -1), nib.load(file).get_fdata())
            continue
        if file.name == "test_simple4d_raw.nrrd":  # nor a fourth axis without a kind
            np.testing.assert_array_equal(volume.data, nrrd.read(str(file))[0])
            np.testing.assert_array_equal(volume.spacing, (1.5, 1.5, 1))
            continue
        image = sitk.ReadImage(str(file.with_name(stand_ins.get(file.name, file.name))))
        channels = [image[:, :, :, t] for t in range(image.GetSize()[3])] if image.GetDimension() == 4 else [image]
        assert len(channels) == len(volume.data), file
        for channel, ours in zip(channels, volume.data, strict=True):
            array, affine = from_itk(channel)
            np.testing.assert_allclose(np.nan_to_num(ours), array, rtol=1e-5, atol=1e-3, err_msg=str(file))
            np.testing.assert_allclose(volume.affine, affine, atol=1e-3, err_msg=str(file))


@pytest.mark.parametrize(
    "pair",
    [
        ("slicerio/CTChest4.nrrd", "slicerio/Segmentation.seg.nrrd"),
        ("pyradiomics/breast1_image.nrrd", "pyradiomics/breast1_label.nrrd"),
    ],
)
def test_public_labels_land_where_simpleitk_resamples_them(shared_data, pair):
    image, label = (shared_data / "formats" / name for name in pair)
    case = Case((image,), (label,))
    expected = sitk.Resample(
        sitk.ReadImage(str(label)), sitk.ReadImage(str(image)), interpolator=sitk.sitkNearestNeighbor
    )
    np.testing.assert_array_equal(case.read_label(case.read_image()).data[0], from_itk(expected)[0])
