"""Reading a radiotherapy structure set."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from ...errors import InputError
from .drawings import Drawing, Piece, Structure
from .headers import Header, text
from .pixels import load
from .polygons import fill

CONTOUR_DATA = 0x30060050
PIXEL = 0.5  # mm: of the grid that contours are filled on where no scan gives one
REPEATS = 4  # times that a longer step must come to be a second spacing, and no gap between structures
_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")


class StructureSet(Drawing):
    """The regions of interest in an RTSTRUCT file. Those that are only points or lines are left out.

    Args:
        header: the file's header.
    """

    empty_means_absent = False  # planning systems list a template's structures, drawn or not

    def __init__(self, header: Header) -> None:
        dataset = load(header.path)
        if "ROIContourSequence" not in dataset or "RTROIObservationsSequence" not in dataset:  # these come last
            _check_complete(dataset, header)
        contours = {roi.ReferencedROINumber: roi.get("ContourSequence") or () for roi in dataset.ROIContourSequence}
        structures = []
        for roi in dataset.StructureSetROISequence:
            drawn = contours.get(roi.ROINumber, ())
            closed = [item for item in drawn if text(item, "ContourGeometricType") in _CLOSED]
            pieces = [Piece(_points(item), item.ContourGeometricType == _CLOSED[1]) for item in closed]
            if closed or not drawn:
                name = text(roi, "ROIName") or f"ROI {roi.ROINumber}"
                structures.append(Structure(name, int(roi.ROINumber), [p for p in pieces if len(p.points) > 2]))
        super().__init__(header, structures, _plane([piece for found in structures for piece in found.pieces]))

    def paint(self, structure: Structure, pieces: list[Piece], to_voxels: np.ndarray, shape: tuple) -> np.ndarray:
        outlines = [apply_affine(to_voxels, piece.points)[:, :2] for piece in pieces]
        return fill(outlines, shape, exclusive=any(piece.content for piece in pieces))

    def thickness(self, on_own_series: bool) -> float | None:
        """The file does not say. Off its own series, it is the step between planes, if that is seen to repeat."""
        if on_own_series or not len(self.steps):
            return None
        shortest = self.steps[self.steps < 1.1 * self.steps.min()]
        longer = self.steps[self.steps >= 1.1 * self.steps.min()]
        if len(longer) >= REPEATS and np.isclose(longer, np.median(longer), rtol=0.01).sum() >= REPEATS:
            raise InputError(
                f"{self.header.path}: is drawn on unevenly spaced slices, so it cannot be filled without them. "
                "Give a folder that holds its series too."
            )
        return float(shortest.mean()) if len(shortest) > 1 else None


def _check_complete(dataset: Dataset, header: Header) -> None:
    """pydicom reads a sequence that was cut short as far as it goes."""
    stored = dataset.get_item("ROIContourSequence")
    is_cut = isinstance(stored, RawDataElement) and len(stored.value or b"") < stored.length
    if is_cut or len(dataset.get("ROIContourSequence") or ()) < len(dataset.get("StructureSetROISequence") or [None]):
        raise InputError(f"{header.path}: is a structure set with no contours, or was cut short. Export it again.")


def _points(contour: Dataset) -> np.ndarray:
    """Parsed from the bytes, as pydicom would make an object of each of a million numbers."""
    data = contour.get_item(CONTOUR_DATA)
    if data is None or not data.value:
        return np.empty((0, 3))
    points = np.array(data.value.strip(b" \0").split(b"\\"), float).reshape(-1, 3)
    if len(points) < contour.get("NumberOfContourPoints", 0) - 1 or not np.isfinite(points).all():
        raise ValueError("a contour is incomplete")
    return points


def _plane(pieces: list[Piece]) -> np.ndarray:
    """The plane of the largest contour."""
    areas = [np.cross(p.points - p.points[0], np.roll(p.points, -1, axis=0) - p.points[0]).sum(0) for p in pieces]
    sizes = np.linalg.norm(np.reshape(areas, (-1, 3)), axis=1)
    if not sizes.any():
        return np.eye(4)
    normal = areas[sizes.argmax()] / sizes.max()
    along = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
    along /= np.linalg.norm(along)
    sides = PIXEL * np.array([along, np.cross(normal, along)])
    # The origin is off the vertex, so that pixels' centres do not fall on the outlines of a finer or coarser grid.
    return from_matvec(np.transpose([*sides, normal]), pieces[sizes.argmax()].points[0] + 0.37 * sides.sum(0))
