"""Reading a DICOM segmentation: binary, fractional or a label map."""

import re
from collections import defaultdict

import numpy as np
from nibabel.affines import apply_affine
from pydicom import Dataset

from ...errors import InputError
from ..resample import resample_mask
from ..volume import check_size
from .drawings import Drawing, Piece, Structure
from .frames import Frame, frame_value, frames_of, number
from .headers import Header, text
from .pixels import load

VALUE_NOTE = "label value {}"  # binary segments must be numbered 1, 2, 3, so dcpseg notes their values in words


class Segmentation(Drawing):
    """The segments in a SEG file. A fractional one counts from half of its maximum.

    Args:
        header: the file's header.
    """

    empty_means_absent = True

    def __init__(self, header: Header) -> None:
        dataset = self._dataset = load(header.path)
        check_size((dataset.Columns, dataset.Rows), header.path)
        frames = frames_of(dataset)
        if not frames:
            raise InputError(f"{header.path}: does not say where its frames lie. Export it from a 3D scan.")
        self._is_map = dataset.SegmentationType == "LABELMAP"
        corners = [(i, j, 0) for i in (0, dataset.Columns - 1) for j in (0, dataset.Rows - 1)]
        pieces = defaultdict(list)
        for frame in frames:
            piece = Piece(apply_affine(frame.affine(), corners), frame)
            for segment in self._segments_in(frame):
                pieces[segment].append(piece)
        background = dataset.get("PixelPaddingValue", 0) if self._is_map else None
        segments = [item for item in dataset.SegmentSequence if not _is_background(item, background)]
        self._numbers = {self._value(item, header): item.SegmentNumber for item in segments}
        structures = [
            Structure(text(item, "SegmentLabel") or f"Segment_{value}", value, pieces[item.SegmentNumber])
            for item, value in zip(segments, self._numbers, strict=True)
        ]
        super().__init__(header, structures, frames[0].affine())

    def paint(self, structure: Structure, pieces: list[Piece], to_voxels: np.ndarray, shape: tuple) -> np.ndarray:
        mask = np.zeros(shape, bool)
        for piece in pieces:
            pixels = self._pixels(piece.content)
            if self._is_map:
                inside = pixels == self._numbers[structure.value]
            else:
                inside = pixels >= self._dataset.get("MaximumFractionalValue", 1) / 2
            in_plane = (to_voxels @ piece.content.affine())[np.ix_([0, 1, 3], [0, 1, 3])]
            mask |= resample_mask(inside, np.linalg.inv(in_plane), shape)
        return mask

    def thickness(self, on_own_series: bool) -> float | None:
        """Empty frames are usually left out, so the steps between frames only set an upper limit."""
        spacing, thickness = (
            abs(number(frame_value(self._dataset, 0, "PixelMeasuresSequence", keyword)))
            for keyword in ("SpacingBetweenSlices", "SliceThickness")
        )
        if not spacing and on_own_series:
            return None
        shortest = float(self.steps.min(initial=np.inf))
        stated = spacing or thickness
        # Slices may have gaps between them, and then are further apart than they are thick.
        best = shortest if not stated or shortest < 1.9 * stated else stated
        return best if np.isfinite(best) else None

    def _segments_in(self, frame: Frame) -> list[int]:
        if self._is_map:
            return np.unique(self._pixels(frame)).tolist()
        stated = frame_value(self._dataset, frame.index, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
        if stated is None and len(self._dataset.SegmentSequence) > 1:
            raise ValueError("a frame does not say which segment it belongs to")
        return [self._dataset.SegmentSequence[0].SegmentNumber if stated is None else stated]

    def _pixels(self, frame: Frame) -> np.ndarray:
        """As (column, row). Single bits are unpacked a frame at a time, as a file may hold thousands."""
        dataset = self._dataset
        shape = (dataset.Rows, dataset.Columns)
        if dataset.BitsAllocated > 1 or dataset.file_meta.TransferSyntaxUID.is_encapsulated:
            return dataset.pixel_array.reshape(-1, *shape)[frame.index].T
        size = shape[0] * shape[1]
        byte, bit = divmod(frame.index * size, 8)
        packed = np.frombuffer(dataset.PixelData, np.uint8, (bit + size + 7) // 8, byte)
        return np.unpackbits(packed, bitorder="little")[bit : bit + size].reshape(shape).T

    @staticmethod
    def _value(segment: Dataset, header: Header) -> int:
        noted = re.fullmatch(VALUE_NOTE.format(r"(\d+)"), text(segment, "SegmentDescription"))
        return int(noted[1] if noted and header.predicted else segment.SegmentNumber)


def _is_background(segment: Dataset, background: int | None) -> bool:
    named_so = text(segment, "SegmentLabel").casefold() == "background"
    return background is not None and (segment.SegmentNumber == background or named_so)
