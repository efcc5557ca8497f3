"""RTSTRUCT, SEG and STL, read and written."""

import shutil
import subprocess

import highdicom
import numpy as np
import pydicom
import pytest
from dicom_files import AXIAL, LPS, box, picture, save, save_all, segmentation, slices, structure_set, with_frames
from matplotlib.path import Path as Polygon
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat
from pydicom import uid
from scipy import ndimage

from dcpseg.scripts.errors import InputError
from dcpseg.scripts.io import formats
from dcpseg.scripts.io.dicom.polygons import fill, trace
from dcpseg.scripts.io.dicom.results import write_rtstruct, write_seg
from dcpseg.scripts.io.formats.dicom import open_drawing
from dcpseg.scripts.io.formats.stl import write_surface
from dcpseg.scripts.io.volume import Volume

SHAPE = (19, 17, 7)  # a frame's bits are no whole number of bytes
OBLIQUE = from_matvec(euler2mat(0.3, -0.2, 1.1)) @ AXIAL
PIXELS = np.argwhere(np.ones(SHAPE[:2]))
NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 0.7)
LABEL = np.select([NOISE > 0.1, NOISE < -0.2], [1, 4]).astype(np.uint8) * (np.arange(7) != 3)
SEGMENTS = {1: ("Läsion", (1.0, 0.0, 0.0)), 4: ("cord", (0.0, 0.4, 1.0)), 7: ("not found", (0.0, 1.0, 0.0))}


def series(folder, affine=AXIAL, **attributes):
    datasets = slices(np.zeros(SHAPE), affine, **attributes)
    return datasets[0], formats.read(save_all(datasets, folder / "series"))


def masks_in(file, grid):
    drawing = open_drawing(file)
    return {structure.name: drawing.mask(structure, grid) for structure in drawing.structures}


@pytest.mark.parametrize("seed", range(10))
def test_an_outline_holds_the_pixels_that_matplotlib_finds_in_it(seed):
    outline = np.random.default_rng(seed).uniform(-4, 22, (9, 2))
    np.testing.assert_array_equal(fill([outline], SHAPE[:2]).ravel(), Polygon(outline).contains_points(PIXELS))


@pytest.mark.parametrize("seed", range(10))
def test_traced_outlines_give_the_mask_back(seed):
    mask = np.random.default_rng(seed).random(SHAPE[:2]) < 0.3 + 0.06 * seed
    np.testing.assert_array_equal(fill(trace(mask), mask.shape), mask)


@pytest.mark.parametrize("affine", [AXIAL, OBLIQUE])
def test_holes_islands_and_overlapping_outlines(tmp_path, affine):
    source, grid = series(tmp_path, affine)
    nested = [box((6, 6), (8, 8), 1), box((1, 1), (15, 14), 1), box((4, 4), (11, 11), 1), box((16, 2), (25, 4), 1)]
    overlapping = [box((0, 0), (6, 6), 5), box((4, 4), (9, 9), 5), box((4, 4), (9, 9), 5), box((0, 0), (9, 9), 8)]
    file = save(structure_set(source, {"a": nested + overlapping}, affine), tmp_path / "RS")
    expected = np.zeros(SHAPE, bool)
    expected[1:15, 1:14, 1] = True
    expected[4:11, 4:11, 1] = False
    expected[6:8, 6:8, 1] = expected[16:, 2:4, 1] = expected[:6, :6, 5] = expected[4:9, 4:9, 5] = True
    np.testing.assert_array_equal(masks_in(file, grid)["a"], expected)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_segmentations_of_each_type(tmp_path, kind):
    source, grid = series(tmp_path, OBLIQUE)
    masks = {"a": LABEL == 1, "b": LABEL == 4}
    stored = {name: np.where(mask, 110, 90) for name, mask in masks.items()} if kind == "FRACTIONAL" else masks
    np.testing.assert_equal(masks_in(save(segmentation(source, stored, OBLIQUE, kind), tmp_path / "SEG"), grid), masks)


@pytest.mark.parametrize("make", ["rtstruct", "seg"])
def test_structures_are_laid_on_other_grids(tmp_path, make):
    source, grid = series(tmp_path)
    mask = np.zeros(SHAPE, bool)
    mask[3:12, 5:13, 2:6] = True
    outlines = [box((3, 5), (12, 13), k) for k in range(2, 6)]
    dataset = structure_set(source, {"a": outlines}) if make == "rtstruct" else segmentation(source, {"a": mask})
    file = save(dataset, tmp_path / "label")
    finer_and_turned = np.array([[0, 1, 0, 0], [0, 0, -1, 16], [1 / 3, 0, 0, -1 / 3], [0, 0, 0, 1]])
    oblique = from_matvec(euler2mat(0.3, 0.2, 0.1) * 0.7, (2, -3, -4))
    # On an oblique grid, contours are first filled in pixels of 0.5 mm, so an edge may move by half of that.
    for to_series, slack in ((finer_and_turned, 0), (oblique, 0.25 * (make == "rtstruct"))):
        other = Volume(np.zeros((1, 24, 24, 24)), grid.affine @ to_series)
        centres = apply_affine(to_series, np.moveaxis(np.indices(other.shape), 0, -1))
        depth = np.minimum(centres - (2.5, 4.5, 1.5), (11.5, 12.5, 5.5) - centres) * grid.spacing
        found = masks_in(file, other)["a"]
        assert found.sum() > 500
        assert found[depth.min(-1) > slack].all() and not found[depth.min(-1) < -slack].any()


def test_structures_of_another_frame_of_reference_are_refused(tmp_path):
    source, _ = series(tmp_path / "a")
    file = save(structure_set(source, {"a": [box((1, 1), (4, 4), 1)]}), tmp_path / "RS")
    with pytest.raises(InputError, match="need registration"):
        masks_in(file, series(tmp_path / "b")[1])


@pytest.mark.parametrize("write", [write_seg, write_rtstruct])
def test_results_for_uneven_slices_lie_on_those_slices(tmp_path, write):
    heights = [0, 1, 2, 3, 6, 9, 12]
    grid = series(tmp_path, heights=heights)[1]
    nearest = np.abs(np.arange(13)[:, None] - heights).argmin(1)
    write(tmp_path / "result.dcm", LABEL[:, :, nearest], grid, SEGMENTS)
    np.testing.assert_array_equal(masks_in(tmp_path / "result.dcm", grid)["cord"], LABEL[:, :, nearest] == 4)


def test_a_written_seg_is_read_by_highdicom(tmp_path):
    source, grid = series(tmp_path, OBLIQUE, PatientName="Müller^Jo", SpecificCharacterSet="ISO_IR 100", PatientSex="U")
    write_seg(tmp_path / "seg.dcm", LABEL, grid, SEGMENTS)
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    instances = [file.instance for (file, _), *_ in grid.header.places]
    pixels = seg.get_pixels_by_source_instance(instances, combine_segments=True, assert_missing_frames_are_empty=True)
    np.testing.assert_array_equal(np.array([0, 1, 4])[pixels.T], LABEL)
    assert (seg.PatientName, seg.StudyInstanceUID) == ("Müller^Jo", source.StudyInstanceUID)
    for segment, (name, colour) in zip(seg.SegmentSequence, SEGMENTS.values(), strict=True):
        assert (segment.SegmentLabel, segment.SegmentAlgorithmType) == (name, "AUTOMATIC")
        shade = highdicom.color.CIELabColor.from_dicom_value(segment.RecommendedDisplayCIELabValue)
        np.testing.assert_allclose(shade.to_rgb(clip=True), np.multiply(colour, 255), atol=1)


def test_a_written_structure_set_is_filled_alike_by_matplotlib(tmp_path):
    source, grid = series(tmp_path, OBLIQUE)
    write_rtstruct(tmp_path / "rs.dcm", LABEL, grid, SEGMENTS)
    result = pydicom.dcmread(tmp_path / "rs.dcm")
    instances = [file.instance for (file, _), *_ in grid.header.places]
    filled = np.zeros_like(LABEL)
    for region in result.ROIContourSequence:
        for contour in region.get("ContourSequence", ()):
            points = apply_affine(np.linalg.inv(OBLIQUE), np.reshape(contour.ContourData, (-1, 3)))
            k = instances.index(contour.ContourImageSequence[0].ReferencedSOPInstanceUID)
            np.testing.assert_allclose(points[:, 2], k, atol=1e-3)
            inside = Polygon(points[:, :2]).contains_points(PIXELS).reshape(SHAPE[:2])
            filled[inside, k] = region.ReferencedROINumber
    np.testing.assert_array_equal(filled, LABEL)
    assert result.ROIContourSequence[1].ROIDisplayColor == [0, 102, 255]
    assert {region.ROIGenerationAlgorithm for region in result.StructureSetROISequence} == {"AUTOMATIC"}
    assert result.FrameOfReferenceUID == source.FrameOfReferenceUID


@pytest.mark.parametrize("label", [LABEL, 0 * LABEL], ids=["drawn", "empty"])
@pytest.mark.parametrize("source", ["slices", "frames"])
@pytest.mark.parametrize("write", [write_seg, write_rtstruct])
def test_results_read_back_with_their_names_and_values(tmp_path, write, source, label):
    first, grid = series(tmp_path)
    if source == "frames":
        ids = {key: first.get(key) for key in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
        file = picture(np.zeros(SHAPE), SOPClassUID=uid.EnhancedCTImageStorage, **ids)
        grid = formats.read(save(with_frames(file, AXIAL, [(k * 2 % 7, {}) for k in range(7)]), tmp_path / "all.dcm"))
    write(tmp_path / "result.dcm", label, grid, SEGMENTS)
    drawing = open_drawing(tmp_path / "result.dcm")
    assert drawing.header.predicted
    found = {(structure.value, structure.name): drawing.mask(structure, grid) for structure in drawing.structures}
    np.testing.assert_equal(found, {(value, name): label == value for value, (name, _) in SEGMENTS.items()})


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from Debian's dicom3tools")
@pytest.mark.parametrize("write", [write_seg, write_rtstruct])
def test_results_pass_dciodvfy(tmp_path, write):
    write(tmp_path / "result.dcm", LABEL, series(tmp_path, OBLIQUE)[1], SEGMENTS)
    report = subprocess.run(["dciodvfy", tmp_path / "result.dcm"], capture_output=True, text=True).stderr
    assert "Segmentation" in report or "RTStructureSet" in report
    assert [line for line in report.splitlines() if "Error" in line] == []


@pytest.mark.parametrize("affine", [OBLIQUE, OBLIQUE @ np.diag([-1, 1, 1, 1])])
def test_a_surface_is_closed_faces_outwards_and_lies_on_its_mask(tmp_path, affine):
    mask = np.linalg.norm(np.moveaxis(np.indices((20, 20, 20)), 0, -1) - (7, 9, 11), axis=-1) < 7.5
    write_surface(tmp_path / "a.stl", mask, LPS @ affine)
    content = (tmp_path / "a.stl").read_bytes()
    rows = np.frombuffer(content[84:], np.uint8).reshape(int.from_bytes(content[80:84], "little"), 50)
    corners = rows[:, 12:48].copy().view("<f4").reshape(-1, 3, 3)
    edges = {(tuple(triangle[i]), tuple(triangle[i - 1])) for triangle in corners for i in range(3)}
    assert edges == {(end, start) for start, end in edges}
    volume = np.linalg.det(corners.astype(float)).sum() / 6
    assert volume == pytest.approx(mask.sum() * abs(np.linalg.det(affine)), rel=0.02)
    np.testing.assert_allclose(corners.mean((0, 1)), apply_affine(affine, (7, 9, 11)), atol=0.05)
