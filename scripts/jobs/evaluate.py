"""The evaluate job: pair predictions with references, match their classes, and score them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cohort.cases import Case, Cohort, named
from ..cohort.layouts import find_references, with_reading
from ..cohort.naming import Scan, pair, words
from ..cohort.options import DataOptions
from ..cohort.provenance import Written
from ..cohort.segments import has_name, match_segments
from ..cohort.summary import describe_passed_over
from ..cohort.walk import NO_SCAN, is_own_output, list_files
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
    labels = find_references(references.dataset_dir, cohort)
    matches = _match(listing.scans, labels, predictions, references.dataset_dir)
    unpaired = _report_unscored(listing.scans, labels, matches, listing.passed_over | cohort.passed_over)
    pairs = _as_cases(matches, references, cohort)
    classes = dict(references.classes or _recorded_classes(pairs))
    pairs = _match_classes(pairs, classes, bool(references.classes), cohort)
    return score_pairs(pairs, out, units, LabelScheme(classes), cohort.class_names, unpaired)


def _match(found: list[Scan], labels: list[Scan], predictions: Path, references: Path) -> dict[Scan, Scan]:
    """The prediction for each label that has one."""
    single = len(found) == len(labels) == 1 and any(map(formats.extension, (predictions, references)))
    matches = {labels[0]: found} if single else pair(labels, found)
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
    pairs = [
        (case, replace(case, label=label.files, stacked=label.stacked, corrected=label.files in corrected))
        for case, label in zip(predictions, matches, strict=True)
    ]
    return sorted(pairs, key=lambda pair: pair[0].name)


def _recorded_classes(pairs: Sequence[Pair]) -> dict[str, int]:
    """The classes of the model that wrote the predictions, if their folder's record has them."""
    files = [prediction.label[0] for prediction, _ in pairs]
    written = Written.around(files)
    recorded = [written.files.get(digest(file)) for file in files if written.files and file.is_file()]
    found = [classes for classes in recorded if classes]
    if any(classes != found[0] for classes in found):
        raise InputError("the predictions come from models with different classes. Name those to score in --classes.")
    return found[0] if found else {}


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
