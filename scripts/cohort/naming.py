"""What a scan's path says about it: whether it is a label, and whose."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError
from ..io import formats

RUN_RECORD, PREDICTION_RECORD = "run.json", ".dcpseg-predictions"  # these mark folders that dcpseg wrote

_GAP = r"[-_. ]"
_LABEL = r"(?:segmentations?|segs?|masks?|labels?|labelmaps?|gt|annotations?|laendo)"
_OTHER = r"(?:images?|imgs?|volumes?|scans?|predictions?|preds?)"
_LABEL_FOLDER = re.compile(rf"{_LABEL}(?:tr|ts|val?)?|.*{_GAP}labels(?:{_GAP}.*)?|ground{_GAP}?truth")
_IMAGE_FOLDER = re.compile(rf"{_OTHER}(?:tr|ts|val?)?")
_USE_FOLDERS = {
    "test": re.compile(rf"test(?:ing)?(?:{_GAP}?set)?|(?:images|labels)ts"),
    "validation": re.compile(rf"val(?:idation)?(?:{_GAP}?set)?|(?:images|labels)val?"),
}
_NOT_SCANS = re.compile(r"lawall|patient\d+_4d")  # the challenges' wall labels and whole cine loops
_SLICE = re.compile(r"(.+)_slice_(\d+)")


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _strip(stem: str, word: str) -> str:
    """`stem` without `word` at either end."""
    return re.sub(rf"(?:(?:^|{_GAP}){word})+$|^{word}(?:{_GAP}|(?=\d))", "", stem)


def _natural(path: Path) -> list[list[str]]:
    return [[text.zfill(20) if text.isdigit() else text for text in re.split(r"(\d+)", part)] for part in path.parts]


@dataclass(frozen=True)
class Scan:
    """A volume on disk. `folders` and `key` are its path without the words that give its role."""

    files: tuple[Path, ...]  # several only if `stacked` from slices
    path: Path
    folders: tuple[str, ...]
    stem: str
    key: str
    role: str  # "label", "image", or "" if its folders do not say
    use: str  # "test", "validation" or ""
    stacked: bool = False

    @classmethod
    def at(cls, path: Path, root: Path) -> "Scan":
        *folders, stem = map(fold, formats.without_extension(path).relative_to(root).parts)
        role = "image" if any(map(_IMAGE_FOLDER.fullmatch, folders)) else ""
        if any(map(_LABEL_FOLDER.fullmatch, folders)):
            role = "label"
        use = next((use for use, names in _USE_FOLDERS.items() if any(map(names.fullmatch, folders))), "")
        plain = [name for name in folders if not (_LABEL_FOLDER.fullmatch(name) or _IMAGE_FOLDER.fullmatch(name))]
        return cls((path,), path, tuple(plain), stem, _strip(_strip(stem, _LABEL), _OTHER), role, use)


def find_scans(source: Path) -> list[Scan]:
    """The volumes in `source`, a file or a folder tree, in natural order."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    if source.is_file():
        return [Scan.at(source, source.parent)]
    paths = sorted(_walk(source), key=_natural)
    if not paths:
        raise InputError(f"{source}: holds no NIfTI, NRRD, MetaImage, DICOM or HDF5 volume.")
    scans = _stack_slices(Scan.at(path, source.parent if path == source else source) for path in paths)
    return [scan for scan in scans if not _NOT_SCANS.fullmatch(scan.stem)]


def _walk(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for name, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(name)
        predictions = PREDICTION_RECORD in names and not _LABEL_FOLDER.fullmatch(fold(folder.name))
        if folder != root and (predictions or RUN_RECORD in names):
            folders.clear()
            continue
        above = {parent.resolve() for parent in (folder, *folder.parents)} if folders else set()
        folders[:] = [f for f in folders if not f.startswith((".", "__MACOSX")) and (folder / f).resolve() not in above]
        files = [folder / name for name in names if not name.startswith(".")]
        yield from filter(formats.extension, files)
        if any(map(formats.is_dicom, files)):
            yield folder


def slice_of(path: Path) -> Path | None:
    """`X.h5` for the slice file `X_slice_N.h5`."""
    match = formats.is_hdf5(path) and _SLICE.fullmatch(formats.without_extension(path).name)
    return path.with_name(match[1] + path.suffix) if match else None


def _stack_slices(scans: Iterable[Scan]) -> list[Scan]:
    """HDF5 files named `X_slice_N` become one volume `X`, unless `X` is there whole."""
    whole, slices = [], defaultdict(list)
    for scan in scans:
        if volume := slice_of(scan.path):
            slices[volume].append(scan)
        else:
            whole.append(scan)
    present = {scan.path.name for scan in whole}
    for path, parts in slices.items():
        if path.name not in present:
            stem, files = fold(path.stem), tuple(part.path for part in parts)
            whole.append(replace(parts[0], files=files, path=path, stem=stem, key=_strip(stem, _OTHER), stacked=True))
    return sorted(whole, key=lambda scan: _natural(scan.path))


def split_roles(scans: Sequence[Scan], keep_orphans: bool = False) -> tuple[list[Scan], list[Scan]]:
    """The labels and the rest. A folder's name says which a scan is, and otherwise its own name does.

    A scan that is named like a label but belongs to no image counts as an image if it lies in a folder
    of images, or with `keep_orphans`.
    """
    named = {scan for scan in scans if scan.role != "label" and _strip(scan.stem, _LABEL) != scan.stem}
    paired = pair(list(named), [scan for scan in scans if scan.role != "label" and scan not in named])
    labels = {scan for scan in named if scan in paired or not (keep_orphans or scan.role)}
    labels |= {scan for scan in scans if scan.role == "label"}
    return [scan for scan in scans if scan in labels], [scan for scan in scans if scan not in labels]


def pair(labels: Sequence[Scan], images: Sequence[Scan]) -> dict[Scan, list[Scan]]:
    """For each label that has any, the images it belongs to: one, or a scan's channels.

    Rules go from strict to loose, and an image claimed under one is not offered under the next.
    """

    def prefixes(scan: Scan) -> set[str]:  # case_0000 and case/dicom/series both belong to case
        return {scan.key[: gap.start()] for gap in re.finditer(_GAP, scan.key)} | set(scan.folders)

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


def common_name(files: Sequence[Path]) -> Path:
    """case.nii.gz for case_0000.nii.gz and case_0001.nii.gz; the first file if they share no whole word."""
    if len(files) == 1:
        return files[0]
    common = os.path.commonprefix([file.name for file in files])  # noqa: RUF071 (names, not paths)
    stem = common[: max(0, *map(common.rfind, "-_. "))]
    return files[0].with_name(stem + formats.extension(files[0])) if stem else files[0]
