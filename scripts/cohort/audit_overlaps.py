"""Telling the user which classes overlap, and finding labels that nest them unlike the others."""

from collections.abc import Iterator

from ..labels.regions import SLIVER
from .measure import LabelFacts
from .records import Finding, Survey

MOST_PAIRS = 3  # in a note


def _share_within(label: LabelFacts, inner: int, outer: int) -> float:
    shared = sum(voxels for members, voxels in label.combinations.items() if {inner, outer} <= members)
    return shared / label.structures[inner].voxels


def _pairs(labels: list[LabelFacts]) -> list[tuple[int, int]]:
    """The classes that share a voxel in any label, each pair in both orders."""
    combinations = {members for label in labels for members in label.combinations}
    return sorted({(first, second) for members in combinations for first in members for second in members - {first}})


def overlap_notes(survey: Survey) -> Iterator[str]:
    pairs = [" and ".join(map(survey.class_name, pair)) for pair in _pairs(survey.labels) if pair[0] < pair[1]]
    if pairs:
        more = f"; and {len(pairs) - MOST_PAIRS} more pairs" if len(pairs) > MOST_PAIRS else ""
        yield f"Some classes overlap ({'; '.join(pairs[:MOST_PAIRS])}{more}). Each is scored and measured whole."


def overlap_findings(survey: Survey) -> Iterator[Finding]:
    """A core that is cut out of its tumour in one label, and lies within it in others, would teach both."""
    labels = [(record.case, record.label) for record in survey.everything if record.label]
    for inner, outer in _pairs([label for _, label in labels]):
        both = [(case, label) for case, label in labels if {inner, outer} <= label.structures.keys()]
        nested = [case for case, label in both if _share_within(label, inner, outer) > 1 - SLIVER]
        cut_out = [case for case, label in both if _is_cut_out(label, inner, outer)]
        if nested and len(nested) + len(cut_out) == len(both):
            names = survey.class_name(inner), survey.class_name(outer)
            text = f"{names[0]} is cut out of {names[1]}, but lies within it in {nested[0].label[0]}"
            remedy = "Draw them in one way, or say in --regions which values make up each class."
            yield from (Finding(case, text, inner, remedy) for case in cut_out)


def _is_cut_out(label: LabelFacts, inner: int, outer: int) -> bool:
    start, stop = label.structures[outer].box
    centre = label.structures[inner].centroid
    return _share_within(label, inner, outer) == 0 and bool(((start <= centre) & (centre < stop)).all())
