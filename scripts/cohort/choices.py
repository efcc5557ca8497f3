"""Which of the named structures in RTSTRUCT, SEG and mask files become which classes."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

from ..errors import InputError
from ..io import formats
from ..labels.scheme import means_undrawn
from .cases import Case, Cohort
from .masks import Choice, Part, parts_of
from .naming import words
from .options import DataOptions
from .segments import has_name, names_a_person

MOST_LISTED = 30  # names in a message

Held = dict[Case, list[Part]]


def known_values(options: DataOptions, cohort: Cohort) -> Mapping[str, int]:
    """The label values that names already have: from the user, an earlier run or the data set's description."""
    declared = {name: value for value, name in cohort.class_names.items() if value}
    if cohort.regions and not options.classes:
        return {region.name: region.number for region in cohort.regions}
    return options.classes or cohort.reading.get("segments") or declared or options.earlier_classes or {}


def with_structures(cases: list[Case], hidden: Container[Case], options: DataOptions, cohort: Cohort) -> list[Case]:
    """The cases, each with the classes to make from its structures. Hidden labels have no say in them."""
    if not any(case.has_structures for case in cases):
        if options.structures:
            cohort.problems.append("structures is given, but no label is an RTSTRUCT, a SEG or masks. Use --classes.")
        return cases
    visible = [case for case in cases if case.label and case not in hidden]
    held = structures_held(visible)
    entries = options.structures or cohort.reading.get("structures", ())
    known = known_values(options, cohort)
    choices = choose_structures(held, entries, known, chosen=known is options.classes or "segments" in cohort.reading)
    if options.merge_classes or cohort.reading.get("merged"):
        choices = as_one_class(choices)
        cohort.reading["merged"] = True
    else:
        cohort.reading["segments"] = {choice.name: choice.value for choice in choices}
        cohort.class_names |= {choice.value: choice.name for choice in choices}
        cohort.problems += _unnamed_in_doubt(visible, choices, known)
    cohort.reading |= {"structures": list(entries)} if entries else {}
    cohort.problems += [*missing_structures(held, choices), *personal_names(held, choices)]
    return [with_choices(case, held, choices) for case in cases]


def _unnamed_in_doubt(cases: Sequence[Case], choices: Sequence[Choice], known: Mapping[str, int]) -> Iterator[str]:
    plain = (case for case in cases if not case.has_structures and not formats.segment_names(case.label[0]))
    if len(choices) > 1 and not known and (case := next(plain, None)):
        yield f"{case.label[0]} has values without names, but other labels have names. Give both in --classes."


def structures_held(cases: Sequence[Case]) -> Held:
    """The drawn structures of each label that has named ones. A damaged file is reported when it is read."""
    held = {}
    for case in (case for case in cases if case.has_structures):
        try:
            parts = parts_of(case.label, dict(case.masks))
            held[case] = [replace(part, mask=None) for part in parts if part.drawn and not means_undrawn(part.name)]
        except InputError:
            continue
    return held


def choose_structures(held: Held, entries: Sequence[str], known: Mapping[str, int], chosen: bool) -> list[Choice]:
    """The classes, each with its value.

    Args:
        entries: the `structures` setting. Without it, each name is a class.
        known: values by name. Other classes are numbered in the setting's order, or else as most files have them.
        chosen: whether the names in `known` are the only ones wanted.
    """
    parts = [part for found in held.values() for part in found]
    values = {words(name): value for name, value in known.items() if value and has_name(name)}
    if entries:
        choices = list(map(Choice.parse, entries))
        wishes = [(words(choice.name), place) for place, choice in enumerate(choices, 1)]
        if len(dict(wishes)) < len(choices):
            raise InputError(f"structures names a class twice in {list(entries)}. Join its spellings with |.")
    else:
        names = (
            [name for name in known if words(name) in values] if chosen and values else [part.name for part in parts]
        )
        spelt = {words(name): name for name in reversed(names)}
        choices = [Choice(spelt[key], (spelt[key],)) for key in dict.fromkeys(map(words, names))]
        wishes = [wish for wish, _ in Counter((words(part.name), part.value) for part in parts).most_common()]
    for key, value in wishes:
        if key not in values and value not in values.values():
            values[key] = value
    for choice in choices:
        values.setdefault(words(choice.name), max(values.values(), default=0) + 1)
    return [replace(choice, value=values[words(choice.name)]) for choice in choices]


def as_one_class(choices: Sequence[Choice]) -> list[Choice]:
    return [Choice("foreground", tuple(text for choice in choices for text in choice.spellings), 1)]


def _holds(parts: Sequence[Part], choice: Choice) -> bool:
    return any(choice.takes(part.name) for part in parts)


def with_choices(case: Case, held: Held, choices: Sequence[Choice]) -> Case:
    """A structure that nobody has drawn in a scan may well be there, so it is not taken for background."""
    case_with = replace(case, structures=tuple(choices))
    if case not in held or case.drawn is not None or case.missing_classes == "absent":
        return case_with
    drawn = tuple(str(choice.value) for choice in choices if _holds(held[case], choice))
    is_plain = len(drawn) == len(choices) and case.missing_classes == "ask"
    return case_with if is_plain else replace(case_with, drawn=drawn)


def missing_structures(held: Held, choices: Sequence[Choice]) -> Iterator[str]:
    """Ask about a missing structure if its label has no other class, or has a name that may be another spelling."""
    lacking = defaultdict(list)
    asked = {case: parts for case, parts in held.items() if case.missing_classes == "ask" and case.drawn is None}
    for choice in choices:
        beside = {words(part.name) for parts in held.values() if _holds(parts, choice) for part in parts}
        for case, parts in asked.items():
            if not _holds(parts, choice):
                has_stranger = any(words(part.name) not in beside for part in parts)
                if has_stranger or not any(_holds(parts, other) for other in choices):
                    lacking[choice.name].append(case)
    if not lacking:
        return
    counts = Counter(name for parts in held.values() for name in dict.fromkeys(part.name for part in parts))
    found = ", ".join(f"{name!r} ({count})" for name, count in counts.most_common(MOST_LISTED))
    found += f" and {len(counts) - MOST_LISTED} more" if len(counts) > MOST_LISTED else ""
    missing = [
        f"{name!r} is not drawn in {cases[0].label[0]}" + (f" and {len(cases) - 1} more" if cases[1:] else "")
        for name, cases in list(lacking.items())[:5]
    ]
    yield (
        f"{'; '.join(missing)}. The {len(held)} labels have {found or 'no structure'}. Name those to use in "
        "--structures, with any other spellings, as in --structures 'parotid=Parotid_L|Lt Parotid,GTV'. "
        "If the names are right, give --missing_classes undrawn, or absent if those scans truly lack them."
    )


def personal_names(held: Held, choices: Sequence[Choice]) -> Iterator[str]:
    """A class's name goes into the exported model, so it must not be a patient's."""
    for choice in choices:
        if names_a_person(choice.name, (case.subject for case in held)):
            yield (
                f"the structure {choice.name!r} may name a patient, and would be stored in the model. "
                f"Give its class another name, as in --structures 'lesion={choice.name}'."
            )
