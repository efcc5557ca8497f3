"""From a datalist or a folder, in any of the layouts that people use, to a cohort."""

import difflib
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError, unknown
from ..files import read_json
from . import formats
from .cases import Case, Cohort, named
from .naming import Scan, find_scans, fold, pair, slice_of, split_roles

_SECTIONS = {
    "training": "training",
    "unlabeled": "unlabeled",
    "unlabelled": "unlabeled",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
_LISTS = {
    "train_lab": "training",
    "train_unlab": "unlabeled",
    "train": "training",
    "val": "validation",
    "test": "test",
}


def find_cohort(source: Path, labeled: int | None = None, splits_dir: Path | None = None) -> Cohort:
    """The cases in `source`, with all but the first `labeled` labels hidden.

    Faults of single files are gathered in the cohort's `problems`, so that all can be shown at once.
    """
    cohort = Cohort()
    if is_datalist(source):
        if splits_dir:
            raise InputError(f"{source} gives its own splits, so splits_dir would be ignored. Drop one of them.")
        sections = _read_datalist(source, cohort)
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
        sections = _read_datalist(source, Cohort())
        return named(list(dict.fromkeys(sections["test"] or [c for cases in sections.values() for c in cases])))
    scans = find_scans(source)
    images = split_roles(scans, keep_orphans=True)[1] or scans
    return named([_case(group) for group in _group_channels(images, channel_suffixes)])


def find_references(source: Path) -> list[Scan]:
    """The labels in a file, a folder or a datalist, named so that predictions can be paired with them."""
    if is_datalist(source):
        cases = [case for cases in _read_datalist(source, Cohort()).values() for case in cases if case.label]
        return [
            replace(Scan.at(case.path, Path(case.path.anchor)), files=case.label, stacked=case.stacked)
            for case in dict.fromkeys(cases)
        ]
    labels, others = split_roles(find_scans(source))
    has_images = any(scan.role == "image" for scan in others) or pair(labels, others)
    return labels + [
        scan for scan in others if (_own_label(scan.files) if formats.is_hdf5(scan.path) else not has_images)
    ]


def is_datalist(source: Path) -> bool:
    return source.suffix.lower() == ".json"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = read_json(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as JSON ({error}).") from error
    if not isinstance(content, dict):
        raise InputError(f'{path}: expected an object such as {{"training": [...], "unlabeled": [...]}}.')
    return content


def _read_datalist(path: Path, cohort: Cohort) -> dict[str, list[Case]]:
    content = _read_json(path)
    cohort.class_names = _class_names(content)
    sections: dict[str, list[Case]] = defaultdict(list)
    for key, entries in content.items():
        if key in _SECTIONS:
            if not isinstance(entries, list):
                raise InputError(f"{path}: {key!r} must be a list of cases, not {entries!r}.")
            sections[_SECTIONS[key]] += [_datalist_case(entry, path) for entry in entries]
        elif isinstance(entries, list) and any(isinstance(e, dict) and "image" in e for e in entries):
            cohort.problems.append(f"{path}: {unknown('datalist section', key, _SECTIONS)}")
    if not any(sections.values()):
        raise InputError(*cohort.problems or [f"{path}: lists no cases under 'training', 'unlabeled' or 'test'."])
    return sections


def _datalist_case(entry: Any, datalist: Path) -> Case:
    def paths(value: Any) -> tuple[Path, ...]:
        texts = value if isinstance(value, list) else [value]
        if not texts or not all(text and isinstance(text, str) for text in texts):
            raise InputError(f'{datalist}: expected {{"image": path, "label": path}}, but found {entry!r}.')
        return tuple(Path(os.path.normpath(datalist.parent / text.replace("\\", "/"))) for text in texts)

    fields = entry if isinstance(entry, dict) else {"image": entry}
    image = paths(fields.get("image"))
    if "label" not in fields and (misspelt := difflib.get_close_matches("label", fields, cutoff=0.7)):
        raise InputError(f"{datalist}: {unknown('field', misspelt[0], ['label'])}")
    label = paths(fields["label"]) if fields.get("label") else _own_label(image)
    stack = slice_of(image[0]) if len(image) > 1 else None
    return Case(image, label, stack is not None, stack or _common_name(image))


def _class_names(description: dict[str, Any]) -> dict[int, str]:
    """From `labels`, written the Decathlon's way ({"1": "liver"}) or nnU-Net's ({"liver": 1})."""
    labels = description.get("labels")
    pairs = [(str(a), str(b)) for a, b in labels.items()] if isinstance(labels, dict) else []
    return {int(value): name for a, b in pairs for value, name in [(b, a), (a, b)] if value.isdecimal()}


def _own_label(files: tuple[Path, ...]) -> tuple[Path, ...]:
    if not formats.is_hdf5(files[0]):
        return ()
    from .formats.hdf5 import has_label

    return files if has_label(files[0]) else ()


def _common_name(files: Sequence[Path]) -> Path:
    """case.nii.gz for case_0000.nii.gz and case_0001.nii.gz; the first file if they share no whole word."""
    if len(files) == 1:
        return files[0]
    common = os.path.commonprefix([file.name for file in files])  # noqa: RUF071 (names, not paths)
    stem = common[: max(0, *map(common.rfind, "-_. "))]
    return files[0].with_name(stem + formats.extension(files[0])) if stem else files[0]


def _case(channels: Sequence[Scan], label: Scan | None = None) -> Case:
    files = tuple(file for scan in channels for file in scan.files)
    path = _common_name([scan.path for scan in channels])
    return Case(files, label.files if label else _own_label(files), channels[0].stacked, path)


def _suffixes(channels: Sequence[Scan]) -> tuple[str, ...]:
    common = fold(formats.without_extension(_common_name([scan.path for scan in channels])).name)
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
    description = _read_json(root / "dataset.json") if (root / "dataset.json").is_file() else {}
    cohort.class_names = _class_names(description)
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
    lists = _find_lists(splits_dir or root)
    if splits_dir and not lists:
        raise InputError(f"{splits_dir}: holds no train.list, train.txt or train_lab.txt.")
    if lists:
        return _split_by_lists([case for cases in sections.values() for case in cases], lists, root, cohort)
    if isinstance(description.get("training"), list):  # the Decathlon's order decides which labels come first
        listed = [_datalist_case(entry, root / "dataset.json").path for entry in description["training"]]
        rank = {path: index for index, path in enumerate(listed)}
        sections["training"].sort(key=lambda case: rank.get(case.path, len(rank)))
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


def _find_lists(folder: Path) -> dict[str, Path]:
    files = [folder / f"{stem}{suffix}" for stem in _LISTS for suffix in (".txt", ".list")]
    lists = {file.stem: file for file in files if file.is_file()}
    if "train_lab" in lists:
        lists.pop("train", None)
    return lists if {"train", "train_lab"} & lists.keys() else {}


def _split_by_lists(cases: list[Case], lists: dict[str, Path], root: Path, cohort: Cohort) -> dict[str, list[Case]]:
    """A line of a list names a case by its file, by a folder above it, or by its number."""
    by_name, by_number = defaultdict(list), defaultdict(list)
    for case in cases:
        for part in {*map(fold, formats.without_extension(case.path).relative_to(root).parts)}:
            by_name[part].append(case)
            by_number[part.rpartition("_")[2]].append(case)
    sections: dict[str, list[Case]] = defaultdict(list)
    for stem, file in lists.items():
        try:
            lines = file.read_text("utf-8-sig").replace("\\", "/").splitlines()
        except UnicodeError as error:
            raise InputError(f"{file}: is not UTF-8 text. Save it again as UTF-8.") from error
        for line in dict.fromkeys(filter(None, map(str.strip, lines))):
            parts = [fold(part) for part in formats.without_extension(Path("_", line)).parts[1:]]
            matches = [by_name.get(part) or by_number.get(part, []) for part in parts]
            found = set(min((match for match in matches if match), key=len, default=[]))
            if len(found) == 1:
                sections[_LISTS[stem]] += found
            else:
                cohort.problems.append(f"{file}: {line!r} names {len(found)} of the scans in {root}, not one.")
    if unlisted := len(set(cases).difference(*sections.values())):
        cohort.notes.append(f"{unlisted} scans are on no case list, and are left out.")
    return sections
