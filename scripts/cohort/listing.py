"""What a folder tree holds, and the reasons for which a file in it is passed over."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .naming import Scan, natural
from .studies import Offer

# The reasons that need no second look. Any other is printed.
NO_SCAN = "not a scan"
COMPANION = "read with the file of the same name"
DUPLICATE_SLICE = "a slice of a volume that is also there whole"
RUN_OUTPUT = "a run's own folder"

UNKNOWN_FORMAT = "in a format that is not read"
UNREADABLE = "a broken link, or a folder that may not be opened"
MODEL_OUTPUT = "a model's output, and no label"
DAMAGED = "a damaged DICOM file"


@dataclass
class Listing:
    """What a file or folder holds: its volumes in natural order, and the reason for each other entry."""

    scans: list[Scan] = field(default_factory=list)
    passed_over: dict[Path, str] = field(default_factory=dict)
    offers: list[Offer] = field(default_factory=list)  # the series of DICOM studies or BIDS sessions

    @property
    def has_dicom(self) -> bool:
        return any(scan.series or scan.drawings for scan in self.scans)

    def replace(self, old: Container[Scan], new: Iterable[Scan]) -> None:
        self.scans = in_order([*(scan for scan in self.scans if scan not in old), *new])

    def drop(self, unwanted: Callable[[Scan], bool], reason: str) -> None:
        dropped = set(filter(unwanted, self.scans))
        self.scans = [scan for scan in self.scans if scan not in dropped]
        self.passed_over |= {file: reason for scan in dropped for file in scan.files}


def in_order(scans: Iterable[Scan]) -> list[Scan]:
    return sorted(scans, key=lambda scan: natural(scan.path))
