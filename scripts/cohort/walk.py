"""Account for every file in a folder tree: as a volume, or as passed over for a reason."""

import heapq
import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..io import formats
from .listing import (
    COMPANION,
    DUPLICATE_SLICE,
    MODEL_OUTPUT,
    NO_SCAN,
    RUN_OUTPUT,
    UNKNOWN_FORMAT,
    UNREADABLE,
    Listing,
    in_order,
)
from .naming import RUN_RECORD, Scan, fold, is_label_folder, names_a_part, slice_of
from .provenance import PREDICTION_RECORD, Written
from .values import looks_like_mask

_OTHER_VOLUMES = re.compile(
    r".*\.(?:tiff?|mnc2?|vt[ik]|gipl|par|rec|np[yz]|brik|head|hdr|mrc|lsm|czi|nd2|ims|mif|aim|isq|raw|nii|nrrd|mha)"
    r"(?:\.(?:gz|bz2|xz|zip|zst))?"
)
_COMPANIONS = re.compile(r"(.*?)\.(?:z?raw|hdr|mat|txt|hex)(?:\.(?:gz|bz2))?")
_DETACHED = (".mhd", ".nhdr", ".img", ".img.gz")
_RUN_FOLDERS = ("configs", "models", "logs", "cache", "folds", "cross-validation", "preview", "drafts")
_NOT_SCANS = re.compile(r"lawall|patient\d+_4d")  # the challenges' wall labels and whole cine loops


def list_files(source: Path, keep_output: Callable[[Path], bool] = lambda file: False) -> Listing:
    """What `source` holds. A model's output is passed over, unless `keep_output` is true of it."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    if formats.is_drawing(source):
        from .dicom_trees import label_scan  # pydicom is slow to load

        return Listing([label_scan(source, source.parent)])
    if source.is_file():
        return Listing([Scan.at(source, source.parent)])
    listing = Listing()
    if dicom := _walk(source, listing):
        from .dicom_trees import add_dicom

        add_dicom(dicom, source, listing)
    _drop_model_output(listing, source, keep_output)
    _drop_linked_copies(listing)
    _stack_slices(listing)
    listing.drop(lambda scan: bool(_NOT_SCANS.fullmatch(scan.stem)), "a challenge's wall label or cine loop")
    if not listing.scans:
        others = [f" {file} is {reason}." for file, reason in listing.passed_over.items() if reason != NO_SCAN]
        raise InputError(
            f"{source}: holds no NIfTI, NRRD, MetaImage, Analyze, MGZ, DICOM or HDF5 volume.{''.join(others[:3])}"
        )
    return listing


def is_own_output(file: Path, folder: Path) -> bool:
    """Whether `file` was predicted into `folder` itself, and not into one within it, such as that of probabilities."""
    return next((above for above in file.parents if (above / PREDICTION_RECORD).exists()), None) == folder


def holds_mask(file: Path) -> bool | None:
    """Whether the file's voxels are those of a mask; None if it is blank or cannot be read."""
    try:
        data = formats.read(file).data
    except InputError:
        return None
    return all(map(looks_like_mask, data)) if data.any() else None


def _walk(root: Path, listing: Listing) -> dict[Path, list[Path]]:
    """Each folder is entered once: under a name such as labels or test if it has one, and else under its own.

    Returns the files that may be DICOM, for each folder that has any.
    """
    dicom = {}
    entered: dict[str, Path] = {}
    waiting = [(False, 0, root)]
    above = {os.path.realpath(folder) for folder in (*root.absolute().parents, *root.resolve().parents)}
    while waiting:
        _, links, folder = heapq.heappop(waiting)
        real = os.path.realpath(folder)
        if real in above or entered.setdefault(real, folder) != folder:
            listing.passed_over[folder] = "a second way to a folder, by a link"
            continue
        try:
            folders, others = _list_folder(folder, root, listing)
            if any(map(formats.is_dicom, others)):
                dicom[folder] = others
        except OSError:
            if folder == root:
                raise
            listing.passed_over[folder] = UNREADABLE
            continue
        for inner in folders:
            plain = not any(map(names_a_part, inner.relative_to(root).parts))
            heapq.heappush(waiting, (plain, links + inner.is_symlink(), inner))
    return dicom


def _list_folder(folder: Path, root: Path, listing: Listing) -> tuple[list[Path], list[Path]]:
    """Add the folder's files to `listing`. Returns the folders in it, and the files with no volume's extension."""
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith((".", "__MACOSX"))]
    folders = [entry for entry in entries if entry.is_dir()]
    files = [entry for entry in entries if not entry.is_dir()]
    volumes = list(filter(formats.extension, files))
    others = [file for file in files if not formats.extension(file)]
    listing.scans += [Scan.at(file, root) for file in volumes]
    headers = {fold(formats.without_extension(f).name) for f in volumes if formats.extension(f) in _DETACHED}
    listing.passed_over |= {file: _why_not_read(file, headers) for file in others}
    if (folder / RUN_RECORD).exists():
        own = [inner for inner in folders if inner.name in _RUN_FOLDERS or (inner / "predictions").is_dir()]
        listing.passed_over |= dict.fromkeys(own, RUN_OUTPUT)
        folders = [inner for inner in folders if inner not in own]
    return folders, others


def _why_not_read(file: Path, headers: set[str]) -> str:
    companion = _COMPANIONS.fullmatch(fold(file.name))
    if companion and companion[1] in headers:
        return COMPANION
    if not file.exists():
        return UNREADABLE
    return UNKNOWN_FORMAT if _OTHER_VOLUMES.fullmatch(fold(file.name)) else NO_SCAN


def _drop_model_output(listing: Listing, root: Path, keep: Callable[[Path], bool]) -> None:
    """The user's own files in a folder of predictions stay. So do predictions that were corrected in labels/."""
    folders = {folder for scan in listing.scans for folder in scan.path.parents if folder.is_relative_to(root)}
    recorded = {folder for folder in folders if (folder / PREDICTION_RECORD).exists()}
    written = Written.into(recorded)

    def is_output(scan: Scan) -> bool:
        folder = next((folder for folder in scan.path.parents if folder in recorded), None)
        if folder is None or keep(scan.files[0]):
            return False
        if written.holds(scan.files[0]):
            return True
        has_part = scan.role or scan.named_as_label or is_label_folder(folder.name) or scan.series
        return not has_part and bool(holds_mask(scan.path))

    listing.drop(is_output, MODEL_OUTPUT)


def _drop_linked_copies(listing: Listing) -> None:
    """Of several ways to one scan, one stays. A copy with another use stays too, for the check of leaks to name."""
    first: dict[tuple[str, str], Scan] = {}
    images = [scan for scan in listing.scans if scan.role != "label" and not scan.named_as_label]
    for scan in sorted(images, key=lambda scan: (not scan.role, scan.path.is_symlink())):
        first.setdefault((os.path.realpath(scan.path), scan.use), scan)
    copies = set(images) - set(first.values())
    listing.drop(copies.__contains__, "a second way to a scan, by a link")


def _stack_slices(listing: Listing) -> None:
    """HDF5 files named `X_slice_N` become one volume `X`, unless `X` is there whole."""
    whole, slices = [], defaultdict(list)
    for scan in in_order(listing.scans):
        if volume := slice_of(scan.path):
            slices[volume].append(scan)
        else:
            whole.append(scan)
    present = {scan.path.name for scan in whole}
    for path, parts in slices.items():
        files = tuple(part.path for part in parts)
        if path.name in present:
            listing.passed_over |= dict.fromkeys(files, DUPLICATE_SLICE)
        else:
            whole.append(replace(parts[0], files=files, path=path, stem=fold(path.stem), stacked=True))
    listing.scans = in_order(whole)
