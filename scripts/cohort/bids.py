"""BIDS: each session's scans, with the masks and segmentations that its derivatives hold for them."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError
from ..io import formats
from .listing import Listing
from .naming import Scan, fold, is_named_as_label
from .options import DataOptions
from .studies import Offer, by_study, pick_series, several_series

_ANATOMICAL = ("anat", "pet", "ct")  # scans in the other folders, such as func and dwi, must be asked for
_LABEL = re.compile(r"dseg|roi|.*(?:mask|seg|manual)")
_OWN_SPACES = ("orig", "individual", "scanner", "native")
_OF_A_LABEL = ("label", "desc", "seg", "atlas", "space", "res", "den", "hemi")  # entities that its scan need not have


@dataclass(frozen=True)
class _File:
    """A BIDS name, such as sub-01_run-2_T1w: its key-value entities, and its other words, ending in the suffix."""

    scan: Scan
    entities: dict[str, str]
    words: list[str]

    @classmethod
    def of(cls, scan: Scan) -> "_File":
        *parts, suffix = formats.without_extension(scan.path).name.split("_")
        entities = dict(part.split("-", 1) for part in parts if "-" in part)
        return cls(scan, entities, [*(part for part in parts if "-" not in part), suffix])

    @property
    def suffix(self) -> str:
        return self.words[-1]

    @property
    def session(self) -> tuple[str, ...]:
        return self.entities.get("sub", ""), self.entities.get("ses", "")

    @property
    def is_label(self) -> bool:
        suffix = fold(self.suffix)
        return suffix != "probseg" and (bool(_LABEL.fullmatch(suffix)) or is_named_as_label(suffix))

    @property
    def structure(self) -> str:
        return self.entities.get("label") or self.entities.get("desc") or self.suffix

    def is_drawn_on(self, image: "_File", contrasts: set[str]) -> bool:
        """`contrasts` are the suffixes of the session's scans, one of which a label may name."""
        space = self.entities.get("space", "")
        named = contrasts & {*self.words, space, self.entities.get("desc", "")}
        in_its_space = space == image.entities.get("space", "") or space in (*_OWN_SPACES, *contrasts)
        ours = {key: value for key, value in self.entities.items() if key not in _OF_A_LABEL}
        return in_its_space and ours.items() <= image.entities.items() and named <= {image.suffix}


def is_bids(root: Path) -> bool:
    return (root / "dataset_description.json").is_file() and any(root.glob("sub-*"))


def settle_bids(listing: Listing, options: DataOptions, for_training: bool, with_labels: bool = True) -> None:
    """Leave only the scans that are wanted, each with one label that is named like it."""
    root = options.dataset_dir
    files = [_File.of(scan) for scan in listing.scans if formats.extension(scan.path) and scan.stem.startswith("sub-")]
    files = [file for file in files if file.scan.path.relative_to(root).parts[0].startswith(("sub-", "derivatives"))]
    wanted = options.series or [suffix.strip("_") for suffix in options.suffixes]
    images = [file for file in files if not file.is_label and not _pipeline(file, root)]
    images = [file for file in images if wanted or file.scan.path.parent.name in _ANATOMICAL]
    if not images and not for_training:  # a folder of derivatives alone is paired by its names
        return
    labels = _chosen_labels([file for file in files if file.is_label], options) if with_labels else []
    drawn = _labels_by_image(images, labels)
    offers = [_offer(image, bool(drawn[image.scan])) for image in images]
    listing.offers += offers
    if for_training and not wanted and (unclear := [study for study in by_study(offers) if len(study) > 1]):
        raise several_series(unclear[0], len(unclear) - 1, offers)
    picked = pick_series(offers, wanted)
    found = {
        scan: list({label.scan: label for offer in channels for label in drawn[offer.scan]}.values())
        for scan, channels in picked.scans.items()
    }
    as_masks = any(len(own) > 1 or any(map(_is_one_structure, own)) for own in found.values())
    kept = [*picked.scans, *(_one_label(scan, own, as_masks) for scan, own in found.items() if own)]
    used = {file for scan in kept for file in scan.files}
    listing.passed_over |= {offer.scan.path: reason for offer, reason in picked.unused.items()}
    for file in (file for scan in listing.scans for file in scan.files if file not in used):
        listing.passed_over.setdefault(file, "in BIDS, but neither an anatomical scan nor the label of one in use")
    listing.replace(set(listing.scans), kept)


def _pipeline(file: _File, root: Path) -> str:
    first, second, *_ = (*file.scan.path.relative_to(root).parts, "")
    return "" if first != "derivatives" else first if second.startswith("sub-") else second


def _chosen_labels(labels: Sequence[_File], options: DataOptions) -> list[_File]:
    root = options.dataset_dir
    sources = sorted({_pipeline(label, root) or label.suffix for label in labels})
    if options.derivatives:
        exact = [label for label in labels if fold(options.derivatives) == fold(_pipeline(label, root))]
        labels = exact or [
            label for label in labels if fold(options.derivatives) in fold(label.scan.path.relative_to(root).as_posix())
        ]
        if not labels:
            raise InputError(f"derivatives is {options.derivatives!r}, but the labels in {root} are in {sources}.")
    if len({_pipeline(label, root) for label in labels}) > 1:
        raise InputError(
            f"{root}: has labels from {' and '.join(sources)}. Pick one, as in --derivatives {sources[0]}."
        )
    return list(labels)


def _labels_by_image(images: Sequence[_File], labels: Sequence[_File]) -> dict[Scan, list[_File]]:
    sessions = defaultdict(list)
    for image in images:
        sessions[image.session].append(image)
    drawn = defaultdict(list)
    for label in labels:
        contrasts = {image.suffix for image in sessions[label.session]}
        for image in sessions[label.session]:
            if label.is_drawn_on(image, contrasts):
                drawn[image.scan].append(label)
    return drawn


def _offer(image: _File, labelled: bool) -> Offer:
    description = re.sub(r"(?:sub|ses)-[^_]*_", "", formats.without_extension(image.scan.path).name)
    return Offer(image.scan, image.session, image.suffix, description, labelled=labelled)


def _is_one_structure(label: _File) -> bool:
    return "label" in label.entities and label.suffix != "dseg"


def _one_label(image: Scan, labels: Sequence[_File], as_masks: bool) -> Scan:
    files = tuple(label.scan.path for label in labels)
    if len(files) > 1 and any(label.suffix == "dseg" and "label" not in label.entities for label in labels):
        raise InputError(
            f"{image.path} has the labels {', '.join(file.name for file in files)}. "
            "Give a part of the name of those to use, as in --derivatives dseg."
        )
    masks = tuple(label.structure for label in labels) if as_masks else ()
    return replace(image, files=files, path=files[0], role="label", masks=masks)


def tabled_names(labels: Sequence[Path], root: Path) -> dict[int, str]:
    """The names by value in the dseg.tsv files that lie beside or above the labels."""
    folders = {folder for label in labels for folder in label.parents if folder.is_relative_to(root)}
    found = {folder: list(folder.glob("*dseg.tsv")) for folder in folders}
    tables = {
        table
        for label in labels
        for folder in label.parents
        for table in found.get(folder, ())
        if set(table.stem.split("_")) <= set(formats.without_extension(label).name.split("_"))
    }
    names: dict[int, str] = {}
    for table in sorted(tables):
        for row in csv.DictReader(table.read_text("utf-8-sig", errors="replace").splitlines(), delimiter="\t"):
            value = (row.get("index") or "").strip()
            name = (row.get("name") or "").strip()
            if value.isdecimal() and name and names.setdefault(int(value), name) != name:
                raise InputError(f"{table}: calls {value} {name!r}, but another calls it {names[int(value)]!r}.")
    return names
