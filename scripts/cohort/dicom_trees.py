"""The series and labels of a DICOM tree as scans, and each label with the series that it refers to."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..io.dicom import index
from ..io.dicom.series import Series
from .listing import DAMAGED, MODEL_OUTPUT, Listing
from .naming import Scan
from .studies import Offer, pick_series, several_series

_DICOM_ENDING = re.compile(r"(?:\.seg|\.rtstruct)?(?:\.dcm|\.ima)?$", re.IGNORECASE)


def add_dicom(folders: Mapping[Path, Sequence[Path]], root: Path, listing: Listing) -> None:
    """Account for the DICOM files among each folder's files, which `listing` has so far passed over."""
    tree = index.index_tree(folders)
    listing.scans += [_series_scan(series, root) for series in tree.series]
    listing.scans += [label_scan(header.path, root) for header in tree.labels]
    listing.passed_over = {file: reason for file, reason in listing.passed_over.items() if file not in tree.files}
    listing.passed_over |= tree.passed_over | dict.fromkeys(tree.damaged, DAMAGED)


def label_scan(file: Path, root: Path) -> Scan:
    return replace(Scan.at(_plain(file), root), files=(file,), role="label", drawings=(index.header_of(file),))


def _plain(file: Path) -> Path:
    return file.with_name(_DICOM_ENDING.sub("", file.name, count=1) or file.name)


def _series_scan(series: Series, root: Path) -> Scan:
    """Named after its folder if it has one to itself, and else after its file or its header."""
    files = index.address(series)
    first = series.first
    if files[0].is_dir():
        path = files[0]
    elif len(series.files) == 1:
        path = _plain(files[0])
    else:
        code = hashlib.sha256(f"{first.series} {first.size} {first.frames[0].position}".encode()).hexdigest()[:6]
        name = re.sub(r"[^\w-]+", "_", f"{first.patient} {first.modality}{first.number} {code}").strip("_")
        path = Path(os.path.commonpath(list(series.folders)), name)
    return replace(Scan.at(path, root.parent if path == root else root), files=files, series=series)


def settle_dicom(listing: Listing, wanted: Sequence[str], as_given: bool = False) -> None:
    """Leave only the series that are `wanted`, each with one label that is named like it.

    With `as_given`, a series that is the only one is kept whatever it is called.
    """
    images = [scan for scan in listing.scans if scan.series and scan.role != "label"]
    labels = [scan for scan in listing.scans if scan.drawings]
    drawn_on = _drawn_on(labels, images)
    labelled = {scan for label, scans in drawn_on.items() for scan in scans if not label.drawings[0].predicted}
    offers = [_offer(scan, scan in labelled) for scan in images]
    picked = pick_series(offers, () if as_given and len(offers) == 1 else wanted)
    listing.offers += offers
    of_series = defaultdict(list)
    for label, scans in drawn_on.items():
        for scan in scans:
            of_series[scan].append(label)
    joined = []
    for scan, channels in picked.scans.items():
        if found := next(filter(None, (of_series[offer.scan] for offer in channels)), None):
            joined.append(_one_label(scan, found, listing))
    listing.passed_over |= {file: reason for offer, reason in picked.unused.items() for file in offer.scan.files}
    used = {file for label in joined for file in label.files}
    for label in labels:
        if label.files[0] not in used and (label in drawn_on or (wanted and images and label.drawings[0].refers_to)):
            listing.passed_over.setdefault(label.files[0], "drawn on another series than the one used")
    replaced = {
        *images,
        *(label for label in labels if label.files[0] in used or label.files[0] in listing.passed_over),
    }
    listing.replace(replaced, [*picked.scans, *joined])


def _offer(scan: Scan, labelled: bool) -> Offer:
    assert scan.series
    first = scan.series.first
    study = (first.patient, first.study or str(scan.path.parent))
    slices = len(scan.series.places)
    return Offer(scan, study, first.modality, first.description, first.number, first.series, slices, labelled)


def _drawn_on(labels: Sequence[Scan], images: Sequence[Scan]) -> dict[Scan, list[Scan]]:
    """The series of each label: by its references, or else all that are in its frame of reference."""
    by_uid = defaultdict(set)
    by_frame = defaultdict(list)
    for scan in images if labels else ():
        assert scan.series
        for uid in (scan.series.first.series, *(file.instance for file in scan.series.files)):
            by_uid[uid].add(scan)
        by_frame[scan.series.patient, scan.series.frame_of_reference].append(scan)
    found = {}
    for label in labels:
        if referred := {scan for uid in label.drawings[0].refers_to for scan in by_uid.get(uid, ())}:
            found[label] = _nearest(label, referred)
    taken = {scan for scans in found.values() for scan in scans}
    for label in (label for label in labels if label not in found and label.drawings[0].frame_of_reference):
        header = label.drawings[0]
        if free := [scan for scan in by_frame[header.patient, header.frame_of_reference] if scan not in taken]:
            found[label] = free
    return found


def _nearest(label: Scan, scans: set[Scan]) -> list[Scan]:
    """Where copies or careless anonymising repeat a UID, the label belongs to the series nearest to it in the tree."""
    depths = {scan: len(Path(os.path.commonpath([label.path, scan.path])).parts) for scan in scans}
    return [scan for scan in scans if depths[scan] == max(depths.values())]


def _one_label(image: Scan, labels: Sequence[Scan], listing: Listing) -> Scan:
    """All that was drawn on a series. A model's output is left out if anything else is there."""
    headers = [label.drawings[0] for label in labels]
    kept = [header for header in headers if not header.predicted] or headers
    distinct = tuple({header.instance or header.path: header for header in kept}.values())
    for header in set(headers) - set(distinct):
        listing.passed_over[header.path] = "a copy of a label" if header in kept else MODEL_OUTPUT
    files = tuple(header.path for header in distinct)
    return replace(image, files=files, path=files[0], role="label", drawings=distinct)


def series_in(listing: Listing, label: Sequence[Path], wanted: Sequence[str], folder: Path) -> tuple[Path, ...]:
    """The one scan in a folder that a case list names: that which is `wanted`, or which the label was drawn on."""
    drawings = [label_scan(file, file.parent) for file in label if index.is_label(file)]
    listing.scans = [scan for scan in listing.scans if scan.series and scan.role != "label"] + drawings
    settle_dicom(listing, wanted, as_given=True)
    scans = [scan for scan in listing.scans if not scan.drawings]
    labelled = [offer.scan for offer in listing.offers if offer.labelled]
    found = scans if wanted else labelled or [scan for scan in scans if scan.path == folder] or scans
    if len(found) > 1:
        raise several_series(listing.offers, 0, listing.offers)
    return found[0].files if found else ()
