"""Opening an RTSTRUCT or a SEG."""

from pathlib import Path

from .drawings import Drawing
from .headers import Kind
from .index import header_of
from .rtstruct import StructureSet
from .seg import Segmentation


def open_drawing(path: Path) -> Drawing:
    header = header_of(path)
    return StructureSet(header) if header.kind == Kind.RTSTRUCT else Segmentation(header)
