"""Choosing among the series of a study, in a DICOM tree or a BIDS session."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..errors import InputError
from .naming import Scan, common_name, names_a_part, words

MOST_KINDS = 12  # of series, in a message
_MODALITIES = {"ct": "ct", "mr": "mr", "mri": "mr", "pt": "pt", "pet": "pt", "nm": "nm", "spect": "nm", "us": "us"}


@dataclass(frozen=True)
class Offer:
    """A series that the `series` setting may pick.

    Args:
        scan: its files.
        study: equal for the series of one study.
        modality: DICOM's modality, or the suffix of a BIDS name.
        description: DICOM's series description, or the rest of a BIDS name.
        number: DICOM's series number.
        uid: DICOM's series UID.
        slices: how many it has, if the headers tell.
        labelled: whether a label was drawn on it.
    """

    scan: Scan
    study: tuple[str, ...]
    modality: str
    description: str
    number: str = ""
    uid: str = ""
    slices: int | None = None
    labelled: bool = False

    def __str__(self) -> str:
        number = f" number {self.number}" if self.number else ""
        return f"{self.modality}{number} {self.description!r}"


class SeriesUnclear(InputError):
    """The series to use cannot be told. `offers` are all that there are, for `check` to list."""

    offers: Sequence[Offer] = ()


@dataclass
class Picked:
    """The scans to use, each with the series that are its channels; and why each other series is not used."""

    scans: dict[Scan, list[Offer]] = field(default_factory=dict)
    unused: dict[Offer, str] = field(default_factory=dict)


def by_study(offers: Sequence[Offer]) -> list[list[Offer]]:
    studies = defaultdict(list)
    for offer in offers:
        studies[offer.study].append(offer)
    return list(studies.values())


def pick_series(offers: Sequence[Offer], wanted: Sequence[str]) -> Picked:
    """From each study, one series for each entry of `wanted`. With no entries, every series is a scan."""
    if not wanted:
        return Picked({offer.scan: [offer] for offer in offers})
    picked = Picked()
    problems = []
    for study in by_study(offers):
        matches = [_matches(study, entry) for entry in wanted]
        unclear = [(entry, found) for entry, found in zip(wanted, matches, strict=True) if len(found) > 1]
        if len(wanted) == 1 and len({offer.uid or offer.scan for offer in matches[0]}) == 1:  # or copies of it
            picked.scans |= {offer.scan: [offer] for offer in matches[0]}
        elif all(matches) and unclear:
            problems += [_fits_several(entry, found) for entry, found in unclear]
        elif all(matches) and len({found[0] for found in matches}) < len(wanted):
            problems.append(f"series {list(wanted)} picks one series twice in {study[0].scan.path}. Be more exact.")
        elif all(matches):
            picked.scans[_as_channels([found[0].scan for found in matches])] = [found[0] for found in matches]
        lacking = "" if all(matches) else wanted[matches.index([])]
        reason = f"its study has no series {lacking!r}" if lacking else "not picked by series"
        picked.unused |= {offer: reason for offer in study if lacking or not any(offer in found for found in matches)}
    if offers and not (picked.scans or problems):
        problems.append(f"no study has the series {' and '.join(map(repr, wanted))}. {_advice(offers)}")
    if problems:
        raise unclear_series(offers, *problems)
    return picked


def check_one_per_study(cases: Sequence[tuple[Sequence[Scan], Scan | None]], offers: Sequence[Offer]) -> None:
    """Refuse to train on several series of a study, unless they are sorted into folders as cases or channels."""
    owner = {scan: number for number, (channels, _) in enumerate(cases) for scan in channels}
    named = {scan for channels, label in cases if label and not label.drawings for scan in channels}

    def is_sorted(scans: Sequence[Scan]) -> bool:
        as_cases = all(scan in named or (scan.role and names_a_part(scan.path.parent.name)) for scan in scans)
        return all(scan.path.is_dir() for scan in scans) and (as_cases or len({owner[scan] for scan in scans}) == 1)

    studies = by_study([offer for offer in offers if offer.scan in owner])
    several = [study for study in studies if len({offer.uid for offer in study}) > 1]
    if unclear := [study for study in several if not is_sorted([offer.scan for offer in study])]:
        raise several_series(unclear[0], len(unclear) - 1, offers)


def several_series(study: Sequence[Offer], others: int, offers: Sequence[Offer]) -> SeriesUnclear:
    more = f", as do {others} other studies" if others else ""
    listed = "; ".join(map(str, study[:MOST_KINDS]))
    return unclear_series(
        offers, f"the study of {study[0].scan.path} has several series ({listed}){more}. {_advice(offers)}"
    )


def unclear_series(offers: Sequence[Offer], *problems: str) -> SeriesUnclear:
    error = SeriesUnclear(*problems)
    error.offers = offers
    return error


def _advice(offers: Sequence[Offer]) -> str:
    counts = Counter(offer.modality for offer in offers)
    kinds = ", ".join(f"{count} {modality}" for modality, count in counts.most_common(MOST_KINDS))
    return (
        f"In all there are {kinds}. Pick by modality or description, as in --series {next(iter(counts)) or 'T1'}, "
        "or give several with commas between them, as channels."
    )


def _fits_several(entry: str, found: Sequence[Offer]) -> str:
    return (
        f"series {entry!r} fits {len(found)} series in the study of {found[0].scan.path}: "
        f"{'; '.join(map(str, found[:MOST_KINDS]))}. Give a whole description or a number in --series, "
        "with | between the choices for different studies."
    )


def _matches(study: Sequence[Offer], entry: str) -> list[Offer]:
    """By the first of the entry's choices that fits any. Among several, a label tells which is meant."""
    found = next(filter(None, (_fitting(study, choice.strip()) for choice in entry.split("|"))), [])
    return [offer for offer in found if offer.labelled] or found


def _fitting(study: Sequence[Offer], choice: str) -> list[Offer]:
    text = words(choice)
    if text in _MODALITIES:
        return [offer for offer in study if _MODALITIES.get(words(offer.modality)) == _MODALITIES[text]]
    exact = [offer for offer in study if text == words(offer.description) or choice in (offer.number, offer.uid)]
    exact = exact or [offer for offer in study if text == words(offer.modality)]
    if exact or choice.isdecimal() or not text:
        return exact if text else []
    pattern = ".*".join(re.escape(words(part)) for part in choice.split("*"))
    return [offer for offer in study if re.search(pattern, words(offer.description))]


def _as_channels(scans: Sequence[Scan]) -> Scan:
    """A BIDS session's channels are named by what they share. DICOM's go by the first."""
    first = scans[0]
    path = first.path if first.series else common_name([scan.path for scan in scans])
    return replace(first.renamed(path), files=tuple(file for scan in scans for file in scan.files))
