"""Cross-validation: the cohort again and again, each time with some labelled scans as its test cases."""

from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from ..errors import InputError
from .records import Record, Survey


def _subjects(survey: Survey) -> list[list[Record]]:
    """The training scans in groups that must stay together: those of one person, and copies of one scan.

    Only groups with a label are given, and those with some foreground come first.
    """
    records = survey.training
    groups, seen = DisjointSet(range(len(records))), dict[str, int]()
    for index, record in enumerate(records):
        for key in record.identities:
            groups.merge(seen.setdefault(key, index), index)
    found = [[records[index] for index in indices] for indices in sorted(map(sorted, groups.subsets()))]
    return sorted((group for group in found if group[0].label), key=lambda group: not _has_foreground(group))


def _has_foreground(records: list[Record]) -> bool:
    return any(record.label and record.label.structures for record in records)


def make_folds(survey: Survey, count: int | None = None) -> list[Survey]:
    """By default up to five. No scan of a held-out subject stays in a fold's training, not even an unlabelled one."""
    groups = _subjects(survey)
    most = sum(map(_has_foreground, groups))
    if most < 2:
        found = ", ".join(group[0].case.person for group in groups[:most])
        raise InputError(
            f"cross-validation needs two labelled subjects or more with some foreground, but there is only {found!r}. "
            "Label another, or give each scan's `subject` in a datalist."
        )
    count = count or min(most, 5)
    if count > most:
        raise InputError(f"folds is {count}, but only {most} subjects have a label with foreground. Use 2 to {most}.")
    folds = []
    for fold in range(count):
        out = {record.case for group in groups[fold::count] for record in group}
        records = {use: [r for r in survey.records[use] if r.case not in out] for use in survey.records}
        records["test"] = [record for record in survey.records["labeled"] if record.case in out]
        cases = {use: [record.case for record in records[use]] for use in records}
        cohort = replace(survey.cohort, **cases)  # type: ignore[arg-type]
        folds.append(Survey(cohort, records, oblique_axis=survey.oblique_axis))
    return folds
