"""Read every case once: measure what planning needs, and gather everything that is wrong."""

import hashlib
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from ..errors import InputError
from ..io.oblique import NO_AXIS, straightened, usual_axis
from ..io.volume import Volume
from ..labels.layout import contiguous
from ..labels.scheme import LabelScheme
from ..labels.slices import is_usual
from .audit_classes import class_findings, class_problems
from .audit_coverage import coverage_findings, coverage_notes, coverage_problems
from .audit_exchanges import exchanged_classes
from .audit_leaks import leaks
from .audit_overlaps import overlap_findings, overlap_notes
from .audit_scans import channel_problems, scan_findings
from .cases import Case
from .coverage import coverage_of
from .layouts import read_cohort
from .listing import MODEL_OUTPUT
from .measure import measure_image
from .options import DataOptions
from .provenance import DRAFTS, LABEL, PREDICTION, Written
from .records import Finding, Record, Survey
from .structures import measure_label, measure_partial
from .unfinished import settle_unfinished

__all__ = ["OnRead", "Record", "Survey", "array_digest", "in_threads", "survey_dataset", "view"]

OnRead = Callable[[Case, Volume, Volume | None], None]  # takes a case, its scan, and any label on that grid


def in_threads[T, R](work: Callable[[T], R], items: Sequence[T], title: str) -> Iterator[R]:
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
        for plane in contiguous(channel):
            digest.update(plane.astype(np.float32).data)
    return digest.hexdigest()[:32]


def survey_dataset(options: DataOptions, on_read: OnRead | None = None) -> Survey:
    """`on_read` is shown each case while it is in memory, from any thread, so that nobody need read it again."""
    survey = _read_cases(options, on_read)
    _unlabel_predictions(survey)
    settle_unfinished(survey, options)
    survey.problems += [*class_problems(survey, options), *channel_problems(survey), *leaks(survey)]
    survey.findings = [*scan_findings(survey, options), *class_findings(survey, options), *exchanged_classes(survey)]
    survey.problems += coverage_problems(survey)
    survey.findings += coverage_findings(survey)
    survey.findings += overlap_findings(survey)
    survey.notes += [*coverage_notes(survey), *overlap_notes(survey)]
    stopping = [finding for finding in survey.findings if finding.remedy]
    survey.problems += [_as_problem(finding) for finding in stopping if not options.accepts_case(finding.case)]
    return survey


def _as_problem(finding: Finding) -> str:
    return f"{finding} {finding.remedy} If it is right as it is, give --accept {shlex.quote(finding.case.name)}."


def _read_cases(options: DataOptions, on_read: OnRead | None) -> Survey:
    cohort = read_cohort(options)
    survey = Survey(cohort, {use: [] for use in cohort.groups()}, [*cohort.problems, *cohort.unheeded], [*cohort.notes])
    jobs = [(use, case) for use, cases in cohort.groups().items() for case in cases]
    labels = [case.label[0] for _, case in jobs if case.label]
    written = Written.around(labels, options.init / DRAFTS if options.init else None)
    results = in_threads(lambda job: _examine(job[1], options, written, on_read), jobs, "checking")
    for (use, _), result in zip(jobs, results, strict=True):
        if isinstance(result, Record):
            survey.records[use].append(result)
        else:
            survey.problems += result
    _settle_doubtful_slices(survey, lambda case: _examine(case, options, written))
    survey.oblique_axis = usual_axis([record.image.slice_direction for record in survey.training])
    if options.oblique_axis is not None:
        survey.oblique_axis = options.oblique_axis
    if survey.oblique_axis != NO_AXIS:
        _measure_again(survey, lambda case: _examine(case, options, written, oblique_axis=survey.oblique_axis))
    return survey


def _measure_again(survey: Survey, examine: Callable[[Case], Record | list[str]]) -> None:
    """The digests stay, as they must know a scan again in any other cohort."""
    for records in survey.records.values():
        results = in_threads(examine, [record.case for record in records], "checking")
        for index, (first, again) in enumerate(zip(records, results, strict=True)):
            if isinstance(again, Record):
                records[index] = replace(first, image=again.image, label=again.label, as_digested=first.image)
            else:
                survey.problems += again


def _settle_doubtful_slices(survey: Survey, examine: Callable[[Case], Record | list[str]]) -> None:
    """A small section on one slice may be a whole lesion. It is a slice if the other labels of its use are."""
    for records in survey.records.values():
        labels = {index: record.label for index, record in enumerate(records) if record.label and record.label.drawn}
        if is_usual([label.slice_evidence for label in labels.values()]):
            for index in (index for index, label in labels.items() if label.slice_evidence and not label.part):
                again = examine(replace(records[index].case, drawn_on="slices"))
                if isinstance(again, Record):
                    records[index] = again
                else:
                    survey.problems += again


def _examine(
    case: Case, options: DataOptions, written: Written, on_read: OnRead | None = None, oblique_axis: int | str = NO_AXIS
) -> Record | list[str]:
    """The case's record, or its problems: those of the label too, if the scan cannot be read."""
    problems: list[str] = []
    scan = None
    try:
        scan = case.read_image()
        image = straightened(view(scan, options.use_channels, options.geometry, case.image[0]), oblique_axis)
    except InputError as error:
        problems += error.args
    try:
        stored = replace(case, segments=None).read_label(scan) if case.label else None
        if problems or scan is None:
            return problems
        canonical = image.canonical()
        record = Record(case, measure_image(canonical, scan.modality), array_digest(canonical.data))
        label = None if stored is None else case.matched_by_name(stored)
        if on_read:
            on_read(case, scan, label)
        if stored is None or label is None:
            return record
        source = written.source(stored, case)
        if source == PREDICTION and not options.accepts_case(case):
            return replace(record, case=replace(case, label=()))
        data = contiguous(image.to_canonical(label.data[0]))[None]
        trained = LabelScheme({}, options.merge_classes).as_trained(data[0])
        names, overlaps = ({}, {}) if options.merge_classes else (label.segments, label.overlaps)
        facts = measure_label(trained, canonical, names, case.label[0], overlaps)
        coverage = coverage_of(case, stored)
        digest = array_digest(data) + "".join(f"+{value}{sorted(overlaps[value])}" for value in sorted(overlaps))
        if coverage.undrawn is not None:
            undrawn = image.to_canonical(coverage.undrawn)
            facts = measure_partial(facts, trained, undrawn, coverage.slices, canonical, overlaps)
            digest += array_digest(undrawn[None])
        facts = replace(facts, slice_evidence=coverage.evidence)
        return replace(record, case=replace(case, corrected=source != LABEL), label_digest=digest, label=facts)
    except InputError as error:
        return list(dict.fromkeys([*problems, *error.args]))


def _unlabel_predictions(survey: Survey) -> None:
    """Bring the cohort into line with the records, in which a model's unedited output is no longer a label."""
    cohort = survey.cohort
    for use, cases in cohort.groups().items():
        examined = {record.case.image: record.case for record in survey.records[use]}
        for index, case in enumerate(cases):
            found = examined.get(case.image, case)
            if case.label and not found.label:
                cohort.pass_over(case.label, MODEL_OUTPUT)
            label = case.label if found.label else ()
            cases[index] = replace(case, label=label, corrected=found.corrected, drawn_on=found.drawn_on)
    cohort.unlabeled += [case for case in cohort.labeled if not case.label]
    cohort.labeled = [case for case in cohort.labeled if case.label]
    survey.records["unlabeled"] += [record for record in survey.records["labeled"] if not record.label]
    survey.records["labeled"] = [record for record in survey.records["labeled"] if record.label]
