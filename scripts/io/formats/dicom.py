"""What the other formats' callers need of `io.dicom`. It is imported on first use, as pydicom is slow to load."""

from collections.abc import Sequence
from pathlib import Path

from ..dicom.drawings import Drawing
from ..dicom.headers import Kind
from ..dicom.index import addresses, header_of, is_label, series_at
from ..dicom.rtstruct import StructureSet
from ..dicom.seg import Segmentation
from ..dicom.volumes import empty_volume, read_series
from ..volume import Volume

__all__ = ["addresses", "is_label", "open_drawing", "read", "read_grid"]


def read(path: Path, key: str, *rest: Path) -> Volume:
    return read_series(series_at([path, *rest]), path)


def read_grid(paths: Sequence[Path]) -> Volume:
    return empty_volume(series_at(paths), paths[0])


def open_drawing(path: Path) -> Drawing:
    header = header_of(path)
    return StructureSet(header) if header.kind == Kind.RTSTRUCT else Segmentation(header)
