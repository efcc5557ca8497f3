"""Read every case once: measure what planning needs, and gather everything that is wrong."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from ..errors import InputError
from ..io.volume import Volume
from .cases import MAX_CLASSES, Case, Cohort
from .layouts import find_cohort
from .measure import ImageFacts, LabelFacts, measure_image, measure_label
from .options import DataOptions

T = TypeVar("T")
R = TypeVar("R")


def in_threads(work: Callable[[T], R], items: Sequence[T], title: str) -> Iterator[R]:
    """`work` on each item, in order, with a progress bar. Few threads, as each holds a whole scan."""
    pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
    try:
        yield from tqdm(pool.map(work, items), title, len(items), leave=False, disable=None, unit="scan")
    finally:
        pool.shutdown(cancel_futures=True)


def view(image: Volume, use_channels: Sequence[int] | None, geometry: str | None, name: object) -> Volume:
    """`image` with only the channels in use, and no geometry if the model works in stored voxels."""
    if use_channels and max(use_channels) >= len(image.data):
        raise InputError(f"{name}: has {len(image.data)} channels, but use_channels is {list(use_channels)}.")
    data = image.data[list(use_channels)] if use_channels else image.data
    return Volume(data, None if geometry == "stored" else image.affine)


def array_digest(array: np.ndarray) -> str:
    digest = hashlib.sha256(repr(array.shape).encode())
    for channel in array:
        for block in range(0, len(channel), 32):
            digest.update(np.ascontiguousarray(channel[block : block + 32], np.float32).data)
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Record:
    """What one case holds. The digests are of its voxels, whatever their format or axis order."""

    case: Case
    image: ImageFacts
    image_digest: str
    label_digest: str = ""
    label: LabelFacts | None = None  # measured only for the labelled training cases

    @property
    def content(self) -> str:
        spacing = None if self.image.spacing is None else self.image.spacing.round(5).tolist()
        return f"{self.image_digest} {self.label_digest} {spacing}"


@dataclass
class Survey:
    cohort: Cohort
    records: dict[str, list[Record]]  # by use, as in `Cohort.groups`
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def training(self) -> list[Record]:
        return self.records["labeled"] + self.records["unlabeled"]

    @property
    def labels(self) -> list[LabelFacts]:
        return [record.label for record in self.records["labeled"] if record.label]


def survey_dataset(options: DataOptions | Mapping[str, Any]) -> Survey:
    if not isinstance(options, DataOptions):
        options = DataOptions.from_config(options)
    cohort = find_cohort(options.dataset_dir, options.labeled, options.splits_dir)

    def examine(job: tuple[str, Case]) -> Record | list[str]:
        return _examine(job[1], job[0] == "labeled", options)

    survey = Survey(cohort, {use: [] for use in cohort.groups()}, [*cohort.problems], [*cohort.notes])
    jobs = [(use, case) for use, cases in cohort.groups().items() for case in cases]
    for (use, _), result in zip(jobs, in_threads(examine, jobs, "checking"), strict=True):
        if isinstance(result, Record):
            survey.records[use].append(result)
        else:
            survey.problems += result
    for check in (_check_labels, _check_segment_names, _check_channels, _check_leaks):
        survey.problems += check(survey)
    for record in (record for records in survey.records.values() for record in records):
        if count := record.image.not_finite:
            survey.notes.append(f"{record.case.image[0]}: {count} NaN or infinite voxels take the scan's median.")
    return survey


def _examine(case: Case, training_label: bool, options: DataOptions) -> Record | list[str]:
    problems, stored, label = list[str](), None, None
    try:
        stored = case.read_image()
        image = view(stored, options.use_channels, options.geometry, case.image[0])
    except InputError as error:
        problems += error.args
    try:
        if case.label:
            label = case.read_label(stored)
        if problems:
            return list(dict.fromkeys(problems))
        canonical = image.canonical()
        record = Record(case, measure_image(canonical), array_digest(canonical.data))
        if label is None:
            return record
        data = replace(label, affine=image.affine).canonical().data
        record = replace(record, label_digest=array_digest(data))
        if not training_label:
            return record
        if options.merge_classes:
            return replace(record, label=measure_label(np.minimum(data[0], 1), canonical, {}, case.label[0]))
        return replace(record, label=measure_label(data[0], canonical, label.segments, case.label[0]))
    except InputError as error:
        return list(dict.fromkeys([*problems, *error.args]))


def _check_labels(survey: Survey) -> Iterator[str]:
    values = {value for label in survey.labels for value in label.structures}
    if not survey.cohort.labeled:
        yield "no training scan has a label. Put labels in labels/, named as their images in images/."
    elif survey.labels and not values:
        first = survey.records["labeled"][0].case.label[0]
        yield f"no label has any foreground: {first} and the rest hold only 0. Export the labels again."
    elif len(values) > MAX_CLASSES:
        yield f"the labels have {len(values)} values between them, past the limit of {MAX_CLASSES} classes."


def _check_segment_names(survey: Survey) -> Iterator[str]:
    """3D Slicer numbers segments in the order they were made, so two files may disagree."""
    meanings: dict[int | str, dict[int | str, Case]] = defaultdict(dict)
    for record in survey.records["labeled"]:
        for value, name in record.label.names.items() if record.label else ():
            meanings[value].setdefault(name.casefold(), record.case)
            meanings[name.casefold()].setdefault(value, record.case)
    for subject, cases in meanings.items():
        if len(cases) > 1:
            where = ", but ".join(f"{meaning!r} in {case.label[0]}" for meaning, case in cases.items())
            yield f"segment {subject!r} is {where}. Give each structure one name and one value in every file."


def _check_channels(survey: Survey) -> Iterator[str]:
    records = [record for records in survey.records.values() for record in records]
    counts = Counter(record.image.channels for record in records)
    usual = max(counts, key=counts.__getitem__, default=0)
    for record in records:
        if record.image.channels != usual:
            yield (
                f"{record.case.image[0]}: has {record.image.channels} channels, but most scans have {usual}. "
                "Give every scan the same channels."
            )


def _check_leaks(survey: Survey) -> Iterator[str]:
    training = {record.image_digest: record.case for record in survey.training}
    subjects = {record.case.subject: record.case for record in survey.training if record.case.subject}
    for use in ("validation", "test"):
        for record in survey.records[use]:
            if twin := training.get(record.image_digest):
                yield (
                    f"{record.case.image[0]} is in {use}, but the same scan is in training as {twin.image[0]}, "
                    "so its score would mean nothing. Remove one of the two."
                )
            elif other := subjects.get(record.case.subject):
                yield (
                    f"{record.case.image[0]} is in {use}, but its subject {other.subject!r} is in training as "
                    f"{other.image[0]}, so its score would be too high. Keep a subject's scans on one side."
                )
