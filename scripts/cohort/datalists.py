"""MONAI datalists, and the dataset.json of the Decathlon and nnU-Net."""

import difflib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError, unknown
from ..files import read_json
from ..io import formats
from ..labels.regions import Region, numbered
from ..labels.scheme import means_undrawn
from .cases import Case, Cohort
from .mask_files import listed_names
from .naming import common_name, own_label, slice_of
from .spreadsheets import is_spreadsheet, read_spreadsheet

DESCRIPTION = "dataset.json"
_SECTIONS = {
    "training": "training",
    "unlabeled": "unlabeled",
    "unlabelled": "unlabeled",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


def is_datalist(source: Path) -> bool:
    """Whether it lists cases: as JSON, or as a spreadsheet."""
    return source.suffix.lower() == ".json" or (is_spreadsheet(source) and not source.is_dir())


def read_object(path: Path) -> dict[str, Any]:
    try:
        content = read_json(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as JSON ({error}).") from error
    if not isinstance(content, dict):
        raise InputError(f'{path}: expected an object such as {{"training": [...], "unlabeled": [...]}}.')
    return content


def read_datalist(path: Path, cohort: Cohort) -> dict[str, list[Case]]:
    content: dict[str, Any] = read_spreadsheet(path) if is_spreadsheet(path) else read_object(path)
    _describe(content, cohort)
    if isinstance(content.get("reading"), dict):
        cohort.reading = content["reading"]
        stored = cohort.reading.get("regions", ())
        cohort.regions = tuple(Region(name, number, tuple(values)) for name, number, values in stored) or cohort.regions
    for key, entries in content.items():
        if key.lower() in _SECTIONS:
            if not isinstance(entries, list):
                raise InputError(f"{path}: {key!r} must be a list of cases, not {entries!r}.")
        elif isinstance(entries, list) and any(map(_is_case, entries)):
            cohort.problems.append(f"{path}: {unknown('datalist section', key, _SECTIONS)}")
    sections = listed_cases(content, path)
    if not any(sections.values()):
        raise InputError(*cohort.problems or [f"{path}: lists no cases under 'training', 'unlabeled' or 'test'."])
    return sections


def _is_case(entry: Any) -> bool:
    return "image" in entry if isinstance(entry, dict) else bool(formats.extension(Path(str(entry))))


def listed_cases(content: dict[str, Any], path: Path) -> dict[str, list[Case]]:
    sections: dict[str, list[Case]] = defaultdict(list)
    listed = {
        key: entries for key, entries in content.items() if key.lower() in _SECTIONS and isinstance(entries, list)
    }
    for key, entries in listed.items():
        sections[_SECTIONS[key.lower()]] += [datalist_case(entry, path) for entry in entries]
    if any(case.masks for cases in sections.values() for case in cases):  # then a list of one file is a mask too
        sections.clear()
        for key, entries in listed.items():
            sections[_SECTIONS[key.lower()]] += [datalist_case(entry, path, least_masks=1) for entry in entries]
    return sections


def datalist_passed_over(files: Sequence[Path], training: Sequence[Case], root: Path) -> Iterator[str]:
    """A problem if the one datalist in the folder `root` holds scans out that are about to be trained on.

    Several datalists are so many experiments, of which the whole folder is one more.
    """
    found = {}
    for file in (file for file in files if file.parent == root and file.suffix.lower() == ".json"):
        with suppress(InputError):
            found[file] = read_datalist(file, Cohort())
    trained = {case.image[0].resolve() for case in training} if len(found) == 1 else set()
    for file, sections in found.items():
        if any(case.image[0].resolve() in trained for case in sections["validation"] + sections["test"]):
            yield f"{file} lists scans to hold out, but they would be trained on. Give that file as the data."


def read_description(folder: Path, cohort: Cohort) -> dict[str, Any]:
    """The folder's dataset.json, if it has one. Its classes and modalities go into `cohort`."""
    content = read_object(folder / DESCRIPTION) if (folder / DESCRIPTION).is_file() else {}
    _describe(content, cohort)
    return content


def _describe(content: dict[str, Any], cohort: Cohort) -> None:
    cohort.class_names = class_names(content)
    cohort.declared = set(cohort.class_names) - {0}
    cohort.regions = numbered(_declared_regions(content), {})
    modalities = content.get("channel_names") or content.get("modality") or {}
    if not isinstance(modalities, dict):
        modalities = dict(enumerate(modalities if isinstance(modalities, list) else [modalities]))
    cohort.modalities = {int(key): str(name).upper() for key, name in modalities.items() if str(key).isdecimal()}


def _declared_regions(description: dict[str, Any]) -> dict[str, list[int]]:
    """Every class's values, if `labels` gives any a list of several, as nnU-Net does for classes that overlap."""
    labels = description.get("labels")
    entries = {name: _listed(entry) for name, entry in labels.items()} if isinstance(labels, dict) else {}
    regions = {name: [int(text) for text in texts if text.isdecimal() and int(text)] for name, texts in entries.items()}
    regions = {name: values for name, values in regions.items() if values and not means_undrawn(name)}
    return regions if any(len(values) > 1 for values in regions.values()) else {}


def _listed(entry: Any) -> list[str]:
    return list(map(str, entry if isinstance(entry, list) else [entry]))


def datalist_case(entry: Any, datalist: Path, least_masks: int = 2) -> Case:
    """A label that maps names to files is one mask per structure. So is a list of `least_masks` files or more."""

    def paths(value: Any) -> tuple[Path, ...]:
        texts = value if isinstance(value, list) else [value]
        if not texts or not all(text and isinstance(text, str) for text in texts):
            raise InputError(f'{datalist}: expected {{"image": path, "label": path}}, but found {entry!r}.')
        return tuple(Path(os.path.normpath(datalist.parent.resolve() / text.replace("\\", "/"))) for text in texts)

    fields = entry if isinstance(entry, dict) else {"image": entry}
    image = paths(fields.get("image"))
    if "label" not in fields and (misspelt := difflib.get_close_matches("label", fields, cutoff=0.7)):
        raise InputError(f"{datalist}: {unknown('field', misspelt[0], ['label'])}")
    stack = slice_of(image[0]) if len(image) > 1 else None
    given = fields.get("label")
    label = paths(list(given.values()) if isinstance(given, dict) else given) if given else own_label(image)
    names = list(given) if isinstance(given, dict) else []
    if isinstance(given, list) and len(given) >= least_masks and not stack and not formats.is_drawing(label[0]):
        names = listed_names(label, image[0])
    path = paths(fields["named_as"])[0] if "named_as" in fields else stack or common_name(image)
    subject = "" if fields.get("subject") is None else str(fields["subject"]).strip()
    corrected = fields.get("corrected") is True
    masks = tuple(zip(label, names, strict=False))
    drawn = fields.get("drawn")
    if drawn is not None and not isinstance(drawn, list):
        raise InputError(f'{datalist}: `drawn` must list classes, as in ["liver", 2], but is {drawn!r}.')
    stated = None if drawn is None else tuple(map(str, drawn))
    return Case(image, label, stack is not None, path, subject=subject, corrected=corrected, masks=masks, drawn=stated)


def class_names(description: dict[str, Any]) -> dict[int, str]:
    """From `labels`, written the Decathlon's way ({"1": "liver"}) or nnU-Net's ({"liver": 1})."""
    labels = description.get("labels")
    pairs = [(str(a), ", ".join(_listed(b))) for a, b in labels.items()] if isinstance(labels, dict) else []
    return {int(value): name for a, b in pairs for value, name in [(b, a), (a, b)] if value.isdecimal()}
