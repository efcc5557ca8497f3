"""The cases in a folder: each label with its scan, each scan with its channels, and each case with its use."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from .bids import is_bids, settle_bids, tabled_names
from .case_lists import find_lists, lists_elsewhere, split_by_lists
from .cases import Case, Cohort
from .channels import group_channels, numbered_suffixes, other_contrasts, second_masks, suffixes_of, unclear_contrasts
from .datalists import DESCRIPTION, datalist_passed_over, listed_cases, read_description
from .descriptions import described_names
from .listing import DAMAGED, MODEL_OUTPUT, NO_SCAN, Listing
from .mask_files import gather_masks
from .naming import Scan, common_name, own_label, pair, split_roles
from .options import DataOptions
from .spreadsheets import sheets_passed_over
from .studies import check_one_per_study
from .walk import list_files

OTHER_CONTRAST = "not among channel_suffixes"
DESCRIBES = "describes the cohort"


def read_folder(options: DataOptions, cohort: Cohort) -> dict[str, list[Case]]:
    """The cases by their section of a datalist."""
    root = options.dataset_dir
    listing = list_files(root, keep_output=options.accepts)
    drop_drafts(listing)
    settle_studies(listing, options, for_training=True)
    _gather_masks(listing)
    _drop_non_channels(listing, options.suffixes)
    cohort.passed_over |= listing.passed_over
    sections: dict[str, list[Case]] = defaultdict(list)
    groups = _group(listing.scans, options.suffixes, cohort)
    cohort.series = listing.offers
    if listing.has_dicom and not options.series:
        check_one_per_study(groups, listing.offers)
    cohort.problems += [
        f"{file}: cannot be read. Copy it again, or move it away."
        for file, reason in listing.passed_over.items()
        if reason == DAMAGED
    ]
    for images, label in groups:
        sections[images[0].use or "training"].append(case_of(images, label))
    description = read_description(root, cohort)
    read_class_names(root, [label for _, label in groups if label], cohort)
    lists = find_lists(options.splits_dir or root)
    cohort.pass_over([*lists, *([root / DESCRIPTION] if description else [])], DESCRIBES)
    if options.splits_dir and not lists:
        raise InputError(f"{options.splits_dir}: holds no case list, such as train.list or train_lab.txt.")
    if lists:
        return split_by_lists(sections, lists, root, cohort)
    sections = _as_described(sections, description, root / DESCRIPTION)
    unread = list(cohort.passed_over)
    cohort.unheeded += [*lists_elsewhere(unread, sections["training"], root), *sheets_passed_over(unread, root)]
    cohort.unheeded += datalist_passed_over(unread, sections["training"], root)
    return sections


def settle_studies(
    listing: Listing, options: DataOptions, for_training: bool = False, with_labels: bool = True
) -> None:
    """In BIDS or a DICOM tree, leave the series that are wanted, each with one label that is named like it."""
    if is_bids(options.dataset_dir):
        settle_bids(listing, options, for_training, with_labels)
    elif listing.has_dicom:
        from .dicom_trees import settle_dicom  # pydicom is slow to load

        settle_dicom(listing, options.series, as_given=not for_training)


def _gather_masks(listing: Listing) -> None:
    labels, images = split_roles(listing.scans)
    listing.replace(set(labels), gather_masks(labels, images))


def read_class_names(root: Path, labels: Sequence[Scan], cohort: Cohort) -> None:
    """From ITK-SNAP's label descriptions and BIDS's tables, unless dataset.json has given them."""
    names, files = described_names(file for file, reason in cohort.passed_over.items() if reason == NO_SCAN)
    cohort.pass_over(files, DESCRIBES)
    if is_bids(root):
        names |= tabled_names([label.files[0] for label in labels if not label.masks], root)
    cohort.class_names = cohort.class_names or names


def case_of(channels: Sequence[Scan], label: Scan | None = None) -> Case:
    files = tuple(file for scan in channels for file in scan.files)
    path = common_name([scan.path for scan in channels])
    masks = tuple(zip(label.files, label.masks, strict=False)) if label else ()
    return Case(files, label.files if label else own_label(files), channels[0].stacked, path, masks=masks)


def drop_drafts(listing: Listing) -> None:
    """Pass over what other programs name as a model's output."""
    listing.drop(lambda scan: scan.unapproved or scan.named_as_prediction, MODEL_OUTPUT)


def _drop_non_channels(listing: Listing, suffixes: Sequence[str]) -> None:
    labels, images = split_roles(listing.scans)
    listing.drop(other_contrasts(images, suffixes).__contains__, OTHER_CONTRAST)
    chosen = {scan for scan in images if scan.stem.endswith(tuple(suffixes))}
    masks = second_masks(list(_candidates(labels, images).values()), images) - chosen
    listing.drop(masks.__contains__, "a second mask, and no channel")


def _candidates(labels: Sequence[Scan], images: Sequence[Scan]) -> dict[Scan, list[Scan]]:
    pairs: dict[Scan, list[Scan]] = {}
    for use in dict.fromkeys(scan.use for scan in labels):
        pairs |= pair(*([scan for scan in group if scan.use == use] for group in (labels, images)))
    return pairs


def _group(scans: Sequence[Scan], given: Sequence[str], cohort: Cohort) -> list[tuple[list[Scan], Scan | None]]:
    """Each case's channels and its label, in the order of `scans`."""
    labels, images = split_roles(scans)
    pairs = _pair(labels, images, cohort)
    patterns = Counter(suffixes_of(found) for found in pairs.values() if len(found) > 1)
    suffixes = list(given or max(patterns, key=patterns.__getitem__, default=()))
    if not suffixes and len({found[0].stem[-4:] for found in pairs.values()}) < 2:  # or the numbers tell cases
        suffixes = numbered_suffixes(images)
    whole = {scan: group for group in group_channels(images, suffixes) for scan in group}
    cases: list[tuple[list[Scan], Scan | None]] = []
    for label, found in pairs.items():
        channels = whole[found[0]] if set(found) <= set(whole[found[0]]) else found
        if len(channels) > 1 and not _ends_in(channels, suffixes):
            cohort.problems.append(
                f"{label.path}: its images end in {list(suffixes_of(channels))}, but other cases' channels end in "
                f"{suffixes}. Give every case the same channels."
            )
        cases.append((channels, label))
    claims = Counter(scan for channels, _ in cases for scan in channels)
    cohort.problems += [
        f"{scan.path} is a channel of two labelled scans. Keep one label." for scan in claims if claims[scan] > 1
    ]
    cases += [(group, None) for group in group_channels([scan for scan in images if scan not in claims], suffixes)]
    cohort.problems += unclear_contrasts([channels[0] for channels, _ in cases if len(channels) == 1], set(claims))
    cohort.channel_suffixes = suffixes
    order = {scan: index for index, scan in enumerate(scans)}
    return sorted(cases, key=lambda case: order[case[0][0]])


def _ends_in(channels: Sequence[Scan], suffixes: Sequence[str]) -> bool:
    return len(channels) == len(suffixes) and all(map(str.endswith, (scan.stem for scan in channels), suffixes))


def _pair(labels: Sequence[Scan], images: Sequence[Scan], cohort: Cohort) -> dict[Scan, list[Scan]]:
    """The images of each label for which they are clear."""
    candidates = _candidates(labels, images)
    pairs: dict[Scan, list[Scan]] = {}
    owners: dict[Scan, Scan] = {}
    for label in labels:
        found = candidates.get(label, [])
        if not found and label.drawings:
            cohort.problems.append(
                f"{label.files[0]}: the series that it was drawn on is not here. Add it, or give --series."
            )
        elif not found:
            cohort.problems.append(f"{label.path}: a label with no image. Name it as its image, or remove it.")
        elif len({image.stem for image in found}) < len(found) or len({image.path.parent for image in found}) > 1:
            names = " or ".join(str(image.path) for image in found[:3])
            cohort.problems.append(f"{label.path}: could be the label of {names}. Rename them, or use a datalist.")
        elif (other := owners.get(found[0])) is not None:
            cohort.problems.append(f"{found[0].path} has two labels, {other.path} and {label.path}. Keep one.")
        else:
            pairs[label] = found
        owners |= dict.fromkeys(found, label)
        if label not in pairs:
            cohort.pass_over(label.files, "a label that could not be paired")
    return pairs


def _as_described(sections: dict[str, list[Case]], description: dict[str, Any], file: Path) -> dict[str, list[Case]]:
    """A Decathlon's dataset.json gives the cases' order, and may give their subjects and hold some out."""
    listed = [(use, case) for use, cases in listed_cases(description, file).items() for case in cases]
    entries = {_place(case): (rank, use, case) for rank, (use, case) in enumerate(listed)}
    ranked = []
    for use, cases in sections.items():
        for case in cases:
            rank, listed_use, entry = entries.get(_place(case), (len(listed), use, case))
            ranked.append(
                (
                    rank,
                    listed_use if use == "training" else use,
                    replace(case, subject=entry.subject, drawn=entry.drawn),
                )
            )
    result: dict[str, list[Case]] = defaultdict(list)
    for _, use, case in sorted(ranked, key=lambda item: item[0]):
        result[use].append(case)
    return result


def _place(case: Case) -> Path:
    return case.image[0].parent.resolve() / case.image[0].name
