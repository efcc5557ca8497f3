"""From a datalist or a folder, in any of the layouts that people use, to a cohort."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..io import formats
from .case_lists import find_lists, split_by_lists
from .cases import Case, Cohort, named
from .datalists import class_names, datalist_case, is_datalist, read_datalist, read_object
from .naming import Scan, common_name, find_scans, fold, own_label, pair, split_roles


def find_cohort(source: Path, labeled: int | None = None, splits_dir: Path | None = None) -> Cohort:
    """The cases in `source`, with all but the first `labeled` labels hidden.

    Faults of single files are gathered in the cohort's `problems`, so that all can be shown at once.
    """
    cohort = Cohort()
    if is_datalist(source):
        if splits_dir:
            raise InputError(f"{source} gives its own splits, so splits_dir would be ignored. Drop one of them.")
        sections = read_datalist(source, cohort)
    else:
        sections = _read_folder(source, splits_dir, cohort)
    training, unlabeled = sections["training"], sections["unlabeled"]
    both = named(training + unlabeled)
    cohort.labeled = [case for case in both[: len(training)] if case.label]
    if labeled is not None and labeled > len(cohort.labeled):
        cohort.problems.append(f"labeled is {labeled}, but {source} has {len(cohort.labeled)} training labels.")
    cohort.labeled = cohort.labeled[:labeled]
    kept = set(cohort.labeled)
    cohort.hide([case for case in both if case not in kept])
    cohort.validation, cohort.test = named(sections["validation"]), named(sections["test"])
    return cohort


def find_images(source: Path, channel_suffixes: Sequence[str] = ()) -> list[Case]:
    """The scans to predict: a file, those in a folder, or a datalist's `test` cases (all, if it has none)."""
    if is_datalist(source):
        sections = read_datalist(source, Cohort())
        return named(list(dict.fromkeys(sections["test"] or [c for cases in sections.values() for c in cases])))
    scans = find_scans(source)
    images = split_roles(scans, keep_orphans=True)[1] or scans
    return named([_case(group) for group in _group_channels(images, channel_suffixes)])


def find_references(source: Path) -> list[Scan]:
    """The labels in a file, a folder or a datalist, named so that predictions can be paired with them."""
    if is_datalist(source):
        cases = [case for cases in read_datalist(source, Cohort()).values() for case in cases if case.label]
        return [
            replace(Scan.at(case.path, Path(case.path.anchor)), files=case.label, stacked=case.stacked)
            for case in dict.fromkeys(cases)
        ]
    labels, others = split_roles(find_scans(source))
    has_images = any(scan.role == "image" for scan in others) or pair(labels, others)
    return labels + [
        scan for scan in others if (own_label(scan.files) if formats.is_hdf5(scan.path) else not has_images)
    ]


def _case(channels: Sequence[Scan], label: Scan | None = None) -> Case:
    files = tuple(file for scan in channels for file in scan.files)
    path = common_name([scan.path for scan in channels])
    return Case(files, label.files if label else own_label(files), channels[0].stacked, path)


def _suffixes(channels: Sequence[Scan]) -> tuple[str, ...]:
    common = fold(formats.without_extension(common_name([scan.path for scan in channels])).name)
    shared = all(scan.stem.startswith(common) and scan.stem != common for scan in channels)
    return tuple(scan.stem.removeprefix(common) if shared else scan.stem for scan in channels)


def _group_channels(images: Sequence[Scan], suffixes: Sequence[str]) -> list[list[Scan]]:
    groups: dict[tuple[Path, str], dict[int, Scan]] = defaultdict(dict)
    for scan in images:
        suffix = max((s for s in suffixes if scan.stem.endswith(s)), key=len, default=None)
        if suffix is None:
            groups[scan.path, ""][0] = scan
        else:
            key = scan.stem.removesuffix(suffix) + formats.extension(scan.path)
            groups[scan.path.parent, key][suffixes.index(suffix)] = scan
    return [[group[index] for index in sorted(group)] for group in groups.values()]


def _read_folder(root: Path, splits_dir: Path | None, cohort: Cohort) -> dict[str, list[Case]]:
    scans = find_scans(root)
    description = read_object(root / "dataset.json") if (root / "dataset.json").is_file() else {}
    cohort.class_names = class_names(description)
    sections: dict[str, list[Case]] = defaultdict(list)
    pairs, spare = _pair_by_use(scans, cohort)
    patterns = Counter(_suffixes(images) for images in pairs.values() if len(images) > 1)
    cohort.channel_suffixes = list(max(patterns, key=patterns.__getitem__, default=()))
    found = [(images, label) for label, images in pairs.items()]
    for images, label in found:
        if len(images) > 1 and list(_suffixes(images)) != cohort.channel_suffixes:
            cohort.problems.append(
                f"{label.path}: its images end in {list(_suffixes(images))}, but other cases' channels end in "
                f"{cohort.channel_suffixes}. Give every case the same channels."
            )
    order = {scan: index for index, scan in enumerate(scans)}
    groups = [*found, *((group, None) for group in _group_channels(spare, cohort.channel_suffixes))]
    for images, owner in sorted(groups, key=lambda group: order[group[0][0]]):
        sections[images[0].use or "training"].append(_case(images, owner))
    lists = find_lists(splits_dir or root)
    if splits_dir and not lists:
        raise InputError(f"{splits_dir}: holds no case list, such as train.list or train_lab.txt.")
    if lists:
        return split_by_lists(sections, lists, root, cohort)
    if isinstance(description.get("training"), list):  # the Decathlon's order decides which labels come first
        listed = [datalist_case(entry, root / "dataset.json").path for entry in description["training"]]
        rank = {path.name: index for index, path in enumerate(listed)}
        sections["training"].sort(key=lambda case: rank.get(case.path.name, len(rank)))
    return sections


def _pair_by_use(scans: Sequence[Scan], cohort: Cohort) -> tuple[dict[Scan, list[Scan]], list[Scan]]:
    """The images of each label, and the images that have none."""
    pairs: dict[Scan, list[Scan]] = {}
    labels, others = split_roles(scans)
    for use in dict.fromkeys(scan.use for scan in labels):
        pairs |= pair(*([scan for scan in group if scan.use == use] for group in (labels, others)))
    owners: dict[Scan, Scan] = {}
    for label in labels:
        images = pairs.get(label, [])
        if not images:
            cohort.problems.append(f"{label.path}: a label with no image. Name it as its image, or remove it.")
        elif (
            len({(image.path.parent, image.stem) for image in images}) < len(images)
            or len({image.path.parent for image in images}) > 1
        ):
            names = " or ".join(str(image.path) for image in images[:3])
            cohort.problems.append(f"{label.path}: could be the label of {names}. Rename them, or use a datalist.")
            del pairs[label]
        elif (other := owners.get(images[0])) is not None:
            cohort.problems.append(f"{images[0].path} has two labels, {other.path} and {label.path}. Keep one.")
            del pairs[label]
        owners |= dict.fromkeys(images, label)
    return pairs, [scan for scan in others if scan not in owners]
