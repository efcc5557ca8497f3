"""The evaluate job: pair predictions with references, match their classes, and score them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cohort.cases import Case, Cohort, named
from ..cohort.choices import (
    Held,
    as_one_class,
    choose_structures,
    known_values,
    missing_structures,
    structures_held,
    with_choices,
)
from ..cohort.layouts import find_references, with_reading
from ..cohort.listing import NO_SCAN
from ..cohort.mask_files import gather_masks
from ..cohort.masks import Choice
from ..cohort.naming import Scan, pair, words
from ..cohort.options import DataOptions
from ..cohort.provenance import Written
from ..cohort.regions import named_regions
from ..cohort.segments import has_name, match_segments
from ..cohort.summary import describe_passed_over
from ..cohort.walk import is_own_output, list_files
from ..errors import InputError
from ..files import digest
from ..io import formats
from ..io.names import printable
from ..labels.scheme import LabelScheme
from ..scoring.evaluate import Pair, check_folder_is_free, score_pairs


def evaluate_files(predictions: Path, references: DataOptions, out: Path, units: str) -> dict[str, Any]:
    """Score the label maps in `predictions` against those of the data set that `references` names."""
    check_folder_is_free(out)
    cohort = Cohort()
    listing = list_files(predictions, keep_output=lambda file: is_own_output(file, predictions))
    labels = gather_masks(find_references(references, cohort), listing.scans)
    matches = _match(listing.scans, labels, predictions, references.dataset_dir)
    unpaired = _report_unscored(listing.scans, labels, matches, listing.passed_over | cohort.passed_over)
    model = _recorded_model([scan.files[0] for scan in matches.values()], chosen=bool(references.classes))
    # Regions that the user gives may be made of any model's values.
    classes = dict(references.classes or ({} if references.regions else model.classes))
    pairs = _as_cases(matches, replace(references, classes=classes), cohort)
    if model.regions and not references.regions:
        regions = named_regions(model.regions, classes)
        pairs = [
            (replace(guess, regions=regions), replace(truth, regions=truth.regions or regions))
            for guess, truth in pairs
        ]
    classes = classes or {region.name: region.number for region in cohort.regions}
    if any(case.has_structures for pair in pairs for case in pair):
        pairs = _choose_structures(pairs, classes, references, cohort)
    pairs = _match_classes(pairs, classes, bool(references.classes), cohort)
    return score_pairs(pairs, out, units, LabelScheme(classes), cohort.class_names, unpaired)


def _match(found: list[Scan], labels: list[Scan], predictions: Path, references: Path) -> dict[Scan, Scan]:
    """The prediction for each label that has one."""
    single = len(found) == len(labels) == 1 and any(
        formats.extension(path) or formats.is_drawing(path) for path in (predictions, references)
    )
    matches = {labels[0]: found} if single else _drawn_on_one_series(labels, found)
    claimed = {scan for scans in matches.values() for scan in scans}
    matches |= pair(
        [label for label in labels if label not in matches], [scan for scan in found if scan not in claimed]
    )
    claims = Counter(scan for scans in matches.values() for scan in scans)
    if unclear := [label for label, scans in matches.items() if len(scans) > 1 or claims[scans[0]] > 1]:
        raise InputError(
            *(
                f"{label.files[0]}: is not one to one with {', '.join(str(s.path) for s in matches[label][:3])}. "
                "Give folders in which each case has one file."
                for label in unclear
            )
        )
    if not matches:
        raise InputError(f"no prediction in {predictions} is named like a label in {references}.")
    return {label: scans[0] for label, scans in matches.items()}


def _drawn_on_one_series(labels: list[Scan], found: list[Scan]) -> dict[Scan, list[Scan]]:
    """The RTSTRUCT and SEG predictions of each such label, whatever they are called."""
    by_series = defaultdict(list)
    for scan in found:
        for series in scan.drawings[0].drawn_on if scan.drawings else ():
            by_series[series].append(scan)
    return {
        label: scans
        for label in labels
        if label.drawings and (scans := [scan for series in label.drawings[0].drawn_on for scan in by_series[series]])
    }


def _report_unscored(
    found: list[Scan], labels: list[Scan], matches: dict[Scan, Scan], passed_over: Mapping[Path, str]
) -> dict[str, list[str]]:
    paired = set(matches.values())
    unpaired = {
        "predictions_without_label": [str(scan.path) for scan in found if scan not in paired],
        "labels_without_prediction": [str(label.files[0]) for label in labels if label not in matches],
    }
    for kind, files in unpaired.items():
        if files:
            print(printable(f"Not scored: {len(files)} {kind.replace('_', ' ')}, such as {files[0]}"))
    for line in describe_passed_over({file: reason for file, reason in passed_over.items() if reason != NO_SCAN}):
        print(line)
    return unpaired


def _as_cases(matches: dict[Scan, Scan], options: DataOptions, cohort: Cohort) -> list[Pair]:
    """Both cases of a pair have the prediction's name, and are one subject's."""
    corrected = {case.label for case in cohort.labeled if case.corrected}
    predictions = named([Case(scan.files, scan.files, scan.stacked, scan.path) for scan in matches.values()])
    predictions = [replace(case, subject=case.name) for case in with_reading(predictions, options, cohort)]
    images = {case.label: case.image for case in cohort.labeled}
    stated = {case.label: case.drawn for case in cohort.labeled}

    def reference(case: Case, label: Scan) -> Case:
        masks = tuple(zip(label.files, label.masks, strict=False))
        case = replace(case, image=images.get(label.files, case.image), label=label.files, masks=masks)
        return replace(case, stacked=label.stacked, corrected=label.files in corrected, drawn=stated.get(label.files))

    pairs = [(case, reference(case, label)) for case, label in zip(predictions, matches, strict=True)]
    return sorted(pairs, key=lambda pair: pair[0].name)


def _recorded_model(files: Sequence[Path], chosen: bool) -> LabelScheme:
    """The classes of the model that wrote the predictions, if their folder's record has them.

    Where the user has `chosen` the classes, the models may differ in those, but not in their regions.
    """
    written = Written.around(files)
    digests = [digest(file) for file in files if written.files and file.is_file()]
    found = [
        LabelScheme(written.files[key], regions=written.regions.get(key)) for key in digests if written.files.get(key)
    ]
    if any(model.regions != found[0].regions for model in found):
        raise InputError("the predictions come from models with different regions. Score each model's by themselves.")
    if not chosen and any(model != found[0] for model in found):
        raise InputError("the predictions come from models with different classes. Name those to score in --classes.")
    return found[0] if found else LabelScheme({})


def _choose_structures(pairs: list[Pair], classes: dict[str, int], options: DataOptions, cohort: Cohort) -> list[Pair]:
    """The pairs, with the classes to make from their structures: those of the model, if it is known."""
    predicted = structures_held([prediction for prediction, _ in pairs])
    drawn = structures_held([reference for _, reference in pairs])
    classes = classes or {part.name: part.value for parts in predicted.values() for part in parts if part.predicted}
    entries = options.structures or cohort.reading.get("structures", ())
    if not classes:
        choices = choose_structures(drawn | predicted, entries, known_values(options, cohort), chosen=False)
    else:
        choices = _as_classes_of_model(drawn, entries, classes)
    if problems := list(missing_structures(drawn, choices)):
        raise InputError(*problems)
    cohort.class_names |= {choice.value: choice.name for choice in choices}
    structures = tuple(choices)
    return [(replace(guess, structures=structures), with_choices(truth, drawn, choices)) for guess, truth in pairs]


def _as_classes_of_model(drawn: Held, entries: Sequence[str], classes: dict[str, int]) -> list[Choice]:
    """By name. Where the model's classes have none, by the order of `entries`, or if there is just one of each."""
    names = {value: name for name, value in classes.items()}
    is_named = any(map(has_name, classes))
    choices = choose_structures(drawn, entries, classes if is_named else {}, chosen=is_named)
    if not drawn and not entries:
        choices = [Choice(name, (name,), value) for name, value in classes.items()]
    elif not is_named and len(classes) == 1 and (entries or len(choices) == 1):
        choices = [replace(choice, value=min(names)) for choice in as_one_class(choices)]
    elif not is_named and entries and len(choices) == len(classes):
        choices = [replace(choice, value=value) for choice, value in zip(choices, sorted(names), strict=True)]
    if strangers := [choice.name for choice in choices if choice.value not in names]:
        raise InputError(
            f"the model's classes are {', '.join(classes)}, and {strangers[0]!r} is none of them. "
            f"Say which structure each class is, as in --structures '{next(iter(classes))}={strangers[0]}'."
        )
    return [Choice(names[choice.value], (*choice.spellings, names[choice.value]), choice.value) for choice in choices]


def _match_classes(pairs: list[Pair], classes: dict[str, int], chosen: bool, cohort: Cohort) -> list[Pair]:
    """The pairs, with each named segment at one value. Those names are added to the cohort's."""
    known = classes or cohort.reading.get("segments") or {name: value for value, name in cohort.class_names.items()}
    table = match_segments([case for pair in pairs for case in reversed(pair)], known, chosen)
    model_names = {words(name) for name in classes if has_name(name)}
    if table.values and model_names and not chosen and model_names.isdisjoint(map(words, table.values)):
        table.problems.append(
            f"the model's classes are {', '.join(classes)}, but the labels' segments are {', '.join(table.values)}. "
            "Give the segments' names with the model's values in --classes."
        )
    if table.problems:
        raise InputError(*table.problems)
    cohort.class_names |= {value: name for name, value in table.values.items()}
    segments = tuple(table.values.items())
    return [(replace(prediction, segments=segments), replace(label, segments=segments)) for prediction, label in pairs]
