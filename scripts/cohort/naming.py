"""What a scan's path says about it: whether it is a label, and whose."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..io import formats

if TYPE_CHECKING:
    from ..io.dicom.headers import Header
    from ..io.dicom.series import Series

RUN_RECORD = "run.json"  # marks a run's folder

_GAP = r"[-_. ]"
_LABEL = r"(?:segmentations?|segs?|masks?|labels?|labelmaps?|gt|annotations?|laendo)"
_PREDICTION = r"(?:predictions?|predicted|preds?)"
_OTHER = rf"(?:images?|imgs?|volumes?|scans?|{_PREDICTION})"
_TEST = r"(?:test(?:ing)?|hold[-_ ]?out|held[-_ ]?out)"
_VALIDATION = r"(?:val|valid|validation)"
_SPLIT = rf"(?:train(?:ing)?|{_TEST}|{_VALIDATION})"


def _folder_of(role: str) -> str:
    return rf"{role}(?:tr|ts|va|{_GAP}?{_SPLIT})?|{_SPLIT}{_GAP}?{role}"


def _folder_for(use: str, short: str) -> re.Pattern[str]:
    kind = rf"(?:set|data|cases|{_OTHER}|{_LABEL})"
    return re.compile(rf"{use}(?:{_GAP}?{kind})?|{kind}{_GAP}?{use}|(?:images|labels){short}")


_LABEL_FOLDER = re.compile(rf"{_folder_of(_LABEL)}|.*{_GAP}labels(?:{_GAP}.*)?|ground{_GAP}?truth")
_IMAGE_FOLDER = re.compile(_folder_of(_OTHER))
_USE_FOLDERS = {"test": _folder_for(_TEST, "ts"), "validation": _folder_for(_VALIDATION, "va")}
_PART_FOLDERS = (_LABEL_FOLDER, _IMAGE_FOLDER, *_USE_FOLDERS.values(), _folder_for("train(?:ing)?", "tr"))
_SLICE = re.compile(r"(.+)_slice_(\d+)")


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def words(text: str) -> str:
    """Equal for Left_Kidney and left kidney."""
    return " ".join(re.findall(r"[^-_.\s]+", fold(text)))


def names_a_part(folder: str) -> bool:
    """Whether a folder's name gives its files a role or a use, as labels and test do."""
    return any(pattern.fullmatch(fold(folder)) for pattern in _PART_FOLDERS)


def is_label_folder(folder: str) -> bool:
    return bool(_LABEL_FOLDER.fullmatch(fold(folder)))


def is_named_as_label(stem: str) -> bool:
    return _strip(fold(stem), _LABEL) != fold(stem)


def without_label_words(stem: str) -> str:
    return _strip(stem, f"(?i:{_LABEL})")


def prefixes_of(name: str) -> list[str]:
    """a and a_1 for a_1_t2."""
    return [name[: gap.start()] for gap in re.finditer(_GAP, name)]


def _strip(stem: str, word: str) -> str:
    """`stem` without `word` at either end."""
    return re.sub(rf"(?:(?:^|{_GAP}){word})+$|^{word}(?:{_GAP}|(?=\d))", "", stem)


def natural(path: Path) -> list[list[str]]:
    return [[text.zfill(20) if text.isdigit() else text for text in re.split(r"(\d+)", part)] for part in path.parts]


@dataclass(frozen=True)
class Scan:
    """A volume on disk. `folders` and `key` are its path without the words that give its role."""

    files: tuple[Path, ...]  # several if `stacked` from slices, or for its channels or structures
    path: Path
    folders: tuple[str, ...]
    stem: str
    role: str  # "label", "image", or "" if its folders do not say
    use: str  # "test", "validation" or ""
    stacked: bool = False
    named_as_prediction: bool = False  # by its name or a folder's, as in a_pred.nii
    unapproved: bool = False  # in MONAI Label's labels/, and not in its final/
    masks: tuple[str, ...] = ()  # the structure in each of its files, if they are masks of one each
    series: "Series | None" = field(default=None, compare=False)  # that it is, or that it was drawn on
    drawings: tuple["Header", ...] = field(default=(), compare=False)  # of its files, if they are RTSTRUCT or SEG

    @cached_property
    def key(self) -> str:
        return _strip(_strip(self.stem, _LABEL), _OTHER)

    @property
    def named_as_label(self) -> bool:
        return is_named_as_label(self.stem)

    def renamed(self, path: Path) -> "Scan":
        """The same under another name in its folder."""
        return replace(self, path=path, stem=fold(formats.without_extension(path).name))

    @classmethod
    def at(cls, path: Path, root: Path) -> "Scan":
        *folders, stem = map(fold, formats.without_extension(path).relative_to(root).parts)
        role = "image" if any(map(_IMAGE_FOLDER.fullmatch, folders)) else ""
        if any(map(_LABEL_FOLDER.fullmatch, folders)):
            role = "label"
        use = next((use for use, names in _USE_FOLDERS.items() if any(map(names.fullmatch, folders))), "")
        plain = [name for name in folders if not (_LABEL_FOLDER.fullmatch(name) or _IMAGE_FOLDER.fullmatch(name))]
        predicted = _strip(stem, _PREDICTION) != stem or any(re.fullmatch(_PREDICTION, name) for name in folders)
        return cls((path,), path, tuple(plain), stem, role, use, False, predicted, _is_unapproved(path, root))


def is_named_as_output(file: Path) -> bool:
    """Whether its name or its own folder's says that a model wrote it, however the file was listed."""
    folder = file.absolute().parent
    scan = Scan.at(folder / file.name, folder.parent)
    return scan.unapproved or scan.named_as_prediction


def _is_unapproved(path: Path, root: Path) -> bool:
    """MONAI Label keeps the labels that a user has submitted in labels/final, and its model's in labels/original."""
    tag = path.parent
    if tag == root or tag.parent.name != "labels" or tag.name == "final":
        return False
    return tag.name == "original" or (tag.parent / "final").is_dir()


def slice_of(path: Path) -> Path | None:
    """`X.h5` for the slice file `X_slice_N.h5`."""
    match = formats.is_hdf5(path) and _SLICE.fullmatch(formats.without_extension(path).name)
    return path.with_name(match[1] + path.suffix) if match else None


def split_roles(scans: Sequence[Scan], keep_orphans: bool = False) -> tuple[list[Scan], list[Scan]]:
    """The labels and the rest. A folder's name says which a scan is, and otherwise its own name does.

    A scan that is named like a label but belongs to no image counts as an image if it lies in a folder
    of images, or with `keep_orphans`.
    """
    named = {scan for scan in scans if scan.role != "label" and scan.named_as_label}
    paired = pair(list(named), [scan for scan in scans if scan.role != "label" and scan not in named])
    labels = {scan for scan in named if scan in paired or not (keep_orphans or scan.role)}
    labels |= {scan for scan in scans if scan.role == "label"}
    return [scan for scan in scans if scan in labels], [scan for scan in scans if scan not in labels]


def pair(labels: Sequence[Scan], images: Sequence[Scan]) -> dict[Scan, list[Scan]]:
    """For each label that has any, the images it belongs to: one, or a scan's channels.

    Rules go from strict to loose, and an image claimed under one is not offered under the next.
    """

    def prefixes(scan: Scan) -> set[str]:  # case_0000 and case/dicom/series both belong to case
        return {*prefixes_of(scan.key), *scan.folders}

    def numbers(scan: Scan) -> set[str]:  # PANCREAS_0001 belongs to label0001
        return {match[1] for part in (*scan.folders, scan.key) if (match := re.fullmatch(r"\D*(\d+)", part))}

    rules = [
        (lambda label: label.stem, lambda image: {image.stem}),
        (lambda label: label.key, lambda image: {image.key}),
        (lambda label: label.key or "".join(label.folders[-1:]), lambda image: {image.key, *prefixes(image)}),
        (lambda label: label.key, numbers),
    ]
    pairs: dict[Scan, list[Scan]] = {}
    for label_key, image_keys in rules:
        claimed = {image for found in pairs.values() for image in found}
        offered, beside = defaultdict(list), defaultdict(list)
        for image in images:
            for key in () if image in claimed else image_keys(image):
                offered[key].append(image)
                beside[key, image.folders].append(image)
        for label in (label for label in labels if label not in pairs):
            key = label_key(label)
            if found := beside[key, label.folders] or [image for image in offered[key] if _same_place(label, image)]:
                pairs[label] = found
    return pairs


def _same_place(label: Scan, image: Scan) -> bool:
    """Whether either's folders are among the other's: A/scan and B/scan are different patients."""
    ours, theirs = set(label.folders), set(image.folders)
    return ours <= theirs or theirs <= ours


def own_label(files: tuple[Path, ...]) -> tuple[Path, ...]:
    if not formats.is_hdf5(files[0]):
        return ()
    from ..io.formats.hdf5 import has_label

    return files if has_label(files[0]) else ()


def without_channel_number(paths: Sequence[Path]) -> list[Path]:
    """a.nii for nnU-Net's a_0000.nii, unless the number tells it from an a_0001.nii or an a.nii among `paths`."""
    stems = [formats.without_extension(path) for path in paths]
    bases = [stem.with_name(re.sub(r"(?<=.)_\d{4}$", "", stem.name)) for stem in stems]
    counts = Counter(bases)
    return [
        base.with_name(base.name + path.name[len(stem.name) :])
        if stem.name == f"{base.name}_0000" and counts[base] == 1
        else path
        for path, stem, base in zip(paths, stems, bases, strict=True)
    ]


def common_name(files: Sequence[Path]) -> Path:
    """case.nii.gz for case_0000.nii.gz and case_0001.nii.gz; the first file if they share no whole word."""
    if len(files) == 1:
        return files[0]
    common = os.path.commonprefix([file.name for file in files])  # noqa: RUF071 (names, not paths)
    stem = common[: max(0, *map(common.rfind, "-_. "))]
    return files[0].with_name(stem + formats.extension(files[0])) if stem else files[0]
