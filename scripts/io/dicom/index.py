"""The DICOM files of a folder or a tree, by their headers. Each header is read once, however many series there are."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from tqdm import tqdm

from ...errors import InputError
from .headers import Header, Kind, read_header
from .series import Series, group_series, join_folders, merge
from .sniff import is_dicom

LABEL_KINDS = (Kind.RTSTRUCT, Kind.SEG)

Stamp = tuple[int, int]  # a file's size, and the time of its last change


@dataclass
class Listing:
    """What one folder holds, without its subfolders."""

    stamp: Stamp
    headers: dict[Path, tuple[Stamp, Header]]
    series: list[Series] = field(init=False)
    series_of: dict[Path, Series] = field(init=False)
    damaged: list[Header] = field(init=False)

    def __post_init__(self) -> None:
        self.series = group_series(self.of_kind(Kind.IMAGE))
        self.series_of = {header.path: series for series in self.series for header in series.files}
        self.damaged = self.of_kind(Kind.DAMAGED)

    def of_kind(self, *kinds: Kind) -> list[Header]:
        return [header for _, header in self.headers.values() if header.kind in kinds]


@dataclass
class Tree:
    """What several folders hold between them."""

    series: list[Series]  # those that make a volume
    labels: list[Header]
    passed_over: dict[Path, str]  # the other files, each with what it is
    damaged: list[Path]  # those among them that no series will report when it is read
    files: set[Path]  # all that are DICOM


_listings: dict[Path, Listing] = {}
_lock = threading.Lock()  # scans are read in threads, which would each list the same folder


def index_tree(folders: Mapping[Path, Sequence[Path]]) -> Tree:
    """Read the headers of the DICOM files among each folder's files, with a progress bar."""
    total = sum(map(len, folders.values()))
    with tqdm(desc="reading DICOM headers", total=total, leave=False, disable=None, unit="file") as bar:
        listings = [_list(folder, files, bar.update) for folder, files in folders.items()]
    joined = join_folders(series for listing in listings for series in listing.series)
    volumes = [series for series in joined if series.is_volume]
    others = set(Kind) - {Kind.IMAGE, *LABEL_KINDS}
    passed_over = {header.path: str(header.kind) for listing in listings for header in listing.of_kind(*others)}
    passed_over |= {file.path: "a single slice" for series in joined if not series.is_volume for file in series.files}
    watched = {(folder, uid) for series in volumes for folder in series.folders for uid in ("", series.first.series)}
    damaged = [file for listing in listings for file in listing.damaged]
    unwatched = [file.path for file in damaged if (file.path.parent, file.series) not in watched]
    labels = [header for listing in listings for header in listing.of_kind(*LABEL_KINDS)]
    return Tree(volumes, labels, passed_over, unwatched, {file for listing in listings for file in listing.headers})


def listing_of(folder: Path) -> Listing:
    with _lock:
        known = _listings.get(folder)
        return known if known and known.stamp == _stamp(folder) else _list(folder)


def header_of(file: Path) -> Header:
    listing = _listings.get(file.parent)
    stamp, header = listing.headers.get(file, (None, None)) if listing else (None, None)
    now = _stamp(file)
    return header if header and stamp == now else _recent_header(file, now)


@lru_cache(maxsize=1024)
def _recent_header(file: Path, stamp: Stamp) -> Header:
    """A label is asked what it is many times, and its folder may never be listed."""
    return read_header(file)


def is_label(path: Path) -> bool:
    """Whether it is an RTSTRUCT or a SEG."""
    return is_dicom(path) and header_of(path).kind in LABEL_KINDS


def address(series: Series) -> tuple[Path, ...]:
    """The paths that stand for a series: its folder if it is alone there, or else one of its files from each folder."""
    folder, *others = series.folders
    if not others and len(_volumes(listing_of(folder))) == 1:
        return (folder,)
    return tuple(sorted(series.folders.values()))


def series_at(paths: Sequence[Path]) -> Series:
    """The series at an `address`, as its files now are."""
    parts = []
    for path in paths:
        folder = path if path.is_dir() else path.parent
        listing = listing_of(folder)
        part = _find(path, listing)
        if any(_stamp(file.path) != listing.headers.get(file.path, [None])[0] for file in part.files):
            listing = _list(folder)
            part = _find(path, listing)
        if damaged := [file.path for file in listing.damaged if file.series in ("", part.first.series)]:
            raise InputError(*map(cannot_be_read, damaged))
        parts.append(part)
    return merge(parts)


def addresses(paths: Sequence[Path]) -> list[tuple[Path, ...]]:
    """A scan's paths, in one group per series."""
    groups: dict[object, list[Path]] = {}
    for path in paths:
        header = header_of(path) if is_dicom(path) else None
        groups.setdefault((header.patient, header.series) if header and header.series else path, []).append(path)
    return [tuple(group) for group in groups.values()]


def cannot_be_read(file: Path) -> str:
    return f"{file}: cannot be read as a slice of its series. Copy it again, or move it away."


def patient_of(path: Path) -> str:
    """The patient's ID in a DICOM file or a series' folder. Empty if there is none, or only a placeholder."""
    if path.is_dir():
        volumes = _volumes(listing_of(path))
        return volumes[0].patient if len(volumes) == 1 else ""
    return header_of(path).patient if is_dicom(path) else ""


def _volumes(listing: Listing) -> list[Series]:
    return [series for series in listing.series if series.is_volume]


def _find(path: Path, listing: Listing) -> Series:
    if path.is_dir():
        found = _volumes(listing) or listing.series
        if len(found) == 1:
            return found[0]
        if not found and listing.damaged:
            raise InputError(*(cannot_be_read(file.path) for file in listing.damaged))
        names = f" ({'; '.join(map(str, found[:5]))})" if found else ""
        raise InputError(f"{path}: holds {len(found)} DICOM series{names}. Give one file of the series that you mean.")
    if path in listing.series_of:
        return listing.series_of[path]
    header = header_of(path)
    if header.frames:  # a dose is read only where it is asked for by name
        return Series((header,))
    if header.kind == Kind.DAMAGED:
        raise InputError(cannot_be_read(path))
    raise InputError(f"{path}: is {header.kind}, not a 3D scan. Give a series of slices.")


def _stamp(path: Path) -> Stamp:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _list(folder: Path, files: Sequence[Path] | None = None, progress: Callable[[], object] = int) -> Listing:
    stamp = _stamp(folder)
    if files is None:
        files = [file for file in folder.iterdir() if not file.name.startswith(".")]
    headers = {}
    for file in sorted(files, key=lambda file: file.name):
        if is_dicom(file):
            headers[file] = (_stamp(file), header_of(file))
        progress()
    _listings[folder] = Listing(stamp, headers)
    return _listings[folder]
