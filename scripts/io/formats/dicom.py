"""A DICOM series, named by its folder or by one of its files. Predictions go out as NIfTI by default."""

from pathlib import Path

from ..dicom.index import series_at
from ..dicom.volumes import read_series
from ..volume import Volume


def read(path: Path, key: str) -> Volume:
    return read_series(series_at([path]), path)
