"""From a datalist or a folder, in any of the layouts that people use, to a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..io import formats
from ..labels.scheme import means_undrawn
from .cases import Case, Cohort, changed, named
from .channels import group_channels, numbered_suffixes, other_contrasts
from .choices import known_values, with_structures
from .datalists import is_datalist, read_datalist, read_description
from .descriptions import described_names
from .folders import OTHER_CONTRAST, case_of, drop_drafts, read_class_names, read_folder, settle_studies
from .listing import DAMAGED, MODEL_OUTPUT, UNKNOWN_FORMAT, UNREADABLE
from .mask_files import gather_masks
from .naming import Scan, own_label, pair, split_roles, without_channel_number, words
from .options import DataOptions
from .regions import settle_regions
from .results import in_format
from .segments import match_segments
from .subjects import with_subjects
from .walk import is_own_output, list_files

# The settings that a case carries, and their defaults.
_READING = {"label_grid": "world", "nifti_form": "auto", "ignore": None, "drawn_on": "auto", "missing_classes": "ask"}


def find_cohort(source: Path, labeled: int | None = None) -> Cohort:
    """The cases in `source` under the default options, with all but the first `labeled` labels hidden."""
    return read_cohort(DataOptions(source, labeled=labeled))


def read_cohort(options: DataOptions) -> Cohort:
    """The cases of a data set. Faults of single files are gathered in its `problems`, to be shown all at once."""
    cohort, source = Cohort(), options.dataset_dir
    if not is_datalist(source):
        sections = read_folder(options, cohort)
    elif options.splits_dir:
        raise InputError(f"{source} gives its own splits, so splits_dir would be ignored. Drop one of them.")
    else:
        sections = changed(read_datalist(source, cohort), lambda cases: _with_series(cases, options))
        if not cohort.class_names:
            cohort.class_names = described_names(sorted(source.parent.iterdir()))[0]
    sections = {use: sections.get(use, []) for use in ("training", "unlabeled", "validation", "test")}
    sections = changed(sections, with_subjects)
    sections = changed(sections, lambda cases: with_reading(cases, options, cohort))
    hidden = set([case for case in sections["training"] if case.label][options.labeled :]) if options.labeled else set()
    hidden.update(sections["unlabeled"])
    sections = changed(sections, lambda cases: with_structures(cases, hidden, options, cohort))
    sections = changed(sections, lambda cases: _with_segments(cases, options, cohort))
    training = named(sections["training"] + sections["unlabeled"])
    labelled = [case for case in training[: len(sections["training"])] if case.label]
    if options.labeled is not None and options.labeled > len(labelled):
        cohort.problems.append(f"labeled is {options.labeled}, but {source} has {len(labelled)} training labels.")
    cohort.labeled = labelled[: options.labeled]
    kept = set(cohort.labeled)
    cohort.hide([case for case in training if case not in kept])
    cohort.validation = named(sections["validation"])
    cohort.test = named(sections["test"])
    return cohort


def _with_series(cases: list[Case], options: DataOptions) -> list[Case]:
    """A list may give a study's folder for the series in it that is wanted, or that the label was drawn on."""

    def resolved(case: Case) -> Case:
        if len(case.image) > 1 or not case.image[0].is_dir():
            return case
        from .dicom_trees import series_in  # pydicom is slow to load

        try:
            listing = list_files(case.image[0])
        except InputError:  # it is reported with the other cases' problems, when it is read
            return case
        return replace(case, image=series_in(listing, case.label, options.series, case.image[0]) or case.image)

    return list(map(resolved, cases))


def with_reading(cases: list[Case], options: DataOptions, cohort: Cohort) -> list[Case]:
    """The cases with the settings for reading. One that is given wins over the one that a run's datalist repeats."""
    cohort.reading |= {name: getattr(options, name) for name in _READING if getattr(options, name) != _READING[name]}
    _set_ignore_apart(options, cohort)
    settle_regions(options, cohort)
    reading = {name: cohort.reading.get(name, _READING[name]) for name in _READING} | {"regions": cohort.regions}
    accepted = reading | {"missing_classes": "absent"}
    return [replace(case, **(accepted if options.accepts_case(case) else reading)) for case in cases]


def _set_ignore_apart(options: DataOptions, cohort: Cohort) -> None:
    """The value that marks voxels as not drawn is no class, although a data set declares it among them."""
    declared = {value for value, name in cohort.class_names.items() if value and means_undrawn(name)}
    values = declared | ({cohort.reading["ignore"]} if cohort.reading.get("ignore") else set())
    if len(values) > 1:
        raise InputError(
            f"ignore is {cohort.reading.get('ignore')}, but the data set declares {min(declared)}. Drop one."
        )
    for value in values:
        if value in (options.classes or {}).values():
            raise InputError(f"classes names the value {value}, which marks voxels to ignore. Leave it out.")
        cohort.reading["ignore"] = value
        cohort.class_names.pop(value, None)
        cohort.declared.discard(value)


def _with_segments(cases: list[Case], options: DataOptions, cohort: Cohort) -> list[Case]:
    declared = {name: value for value, name in cohort.class_names.items() if value}
    table = match_segments(
        cases, known_values(options, cohort), chosen=bool(options.classes or cohort.reading.get("segments"))
    )
    if not options.merge_classes:
        cohort.problems += table.problems
    cohort.notes += table.notes
    if declared and not (options.classes or options.merge_classes or options.regions):
        listed = set(map(words, declared))
        cohort.problems += [
            f"the segment {name!r} is not a declared label ({', '.join(declared)}). Rename it, or give --classes."
            for name in table.values
            if words(name) not in listed
        ]
    if table.values:
        cohort.reading["segments"] = cohort.reading.get("segments", {}) | table.values
        cohort.class_names |= {value: name for name, value in table.values.items()}
        cohort.class_names |= {region.number: region.name for region in cohort.regions}
    return [replace(case, segments=tuple(table.values.items())) for case in cases]


def find_images(options: DataOptions) -> tuple[list[Case], dict[Path, str]]:
    """The scans to predict, and the files passed over: of a folder, or a datalist's `test` cases (or else all).

    A file that may be a scan but cannot be read is a case too, so that the prediction fails on it by name.
    """
    source, cohort = options.dataset_dir, Cohort()
    if is_datalist(source):
        sections = read_datalist(source, cohort)
        cases = list(dict.fromkeys(sections["test"] or [case for cases in sections.values() for case in cases]))
        return _to_predict(_with_series(cases, options), options, cohort), {}
    listing = list_files(source)
    if source.is_dir():
        drop_drafts(listing)
        settle_studies(listing, options, with_labels=False)
        labels = set(split_roles(listing.scans, keep_orphans=True)[0])
        listing.drop(labels.__contains__ if len(labels) < len(listing.scans) else lambda scan: False, "a label")
        listing.drop(other_contrasts(listing.scans, options.suffixes).__contains__, OTHER_CONTRAST)
    groups = group_channels(listing.scans, options.suffixes or numbered_suffixes(listing.scans))
    cases = [replace(case_of(group), guessed=source.is_dir()) for group in groups]
    for file, reason in list(listing.passed_over.items()):
        if reason in (UNKNOWN_FORMAT, UNREADABLE, DAMAGED) and Scan.at(file, source).role != "label":
            cases.append(Case((file,), path=file))
            del listing.passed_over[file]
    if not cases:
        raise InputError(f"{source}: holds only a model's output, and no scan.")
    return _to_predict(cases, options, cohort), listing.passed_over


def _to_predict(cases: list[Case], options: DataOptions, cohort: Cohort) -> list[Case]:
    return [in_format(case, options.format) for case in named(with_reading(_as_predicted(cases), options, cohort))]


def _as_predicted(cases: Sequence[Case]) -> list[Case]:
    paths = without_channel_number([case.path for case in cases])
    return [replace(case, path=path) for case, path in zip(cases, paths, strict=True)]


def find_references(options: DataOptions, cohort: Cohort) -> list[Scan]:
    """The labels in a file, a folder or a datalist, named so that predictions can be paired with them.

    `cohort` receives the classes that the data set declares, its listed cases, and the files that are passed over.
    """
    source = options.dataset_dir
    if is_datalist(source):
        cohort.labeled = [case for cases in read_datalist(source, cohort).values() for case in cases if case.label]
        cohort.labeled = _with_series(list(dict.fromkeys(cohort.labeled)), options)
        return [
            replace(
                Scan.at(case.path, Path(case.path.anchor)),
                files=case.label,
                stacked=case.stacked,
                masks=tuple(name for _, name in case.masks),
            )
            for case in _as_predicted(cohort.labeled)
        ]
    listing = list_files(source, keep_output=lambda file: is_own_output(file, source))
    listing.drop(lambda scan: scan.unapproved, MODEL_OUTPUT)
    settle_studies(listing, options)
    cohort.passed_over |= listing.passed_over
    read_description(source, cohort)
    labels, others = split_roles(listing.scans)
    labels = gather_masks(labels, others)
    read_class_names(source, labels, cohort)
    cohort.labeled = [case_of(images[:1], label) for label, images in pair(labels, others).items() if label.drawings]
    has_images = any(scan.role == "image" for scan in others) or pair(labels, others)
    return labels + [
        scan for scan in others if (own_label(scan.files) if formats.is_hdf5(scan.path) else not has_images)
    ]
