"""Which files are the channels of one scan."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..io import formats
from .naming import Scan, common_name, fold
from .walk import holds_mask

_NUMBERED = re.compile(r"(.+)(_00\d\d)")  # nnU-Net's way
_CONTRAST = re.compile(
    r"(|.*?(?=[-_. ]))"
    r"([-_. ]?(?:t1(?:w|n|c|ce|gd)?|t2(?:w|f|star)?|pdw?|flair|adc|dwi|hbv|swi|stir|ct|ctres|cbct|pet|suv|mri?))"
)


def suffixes_of(channels: Sequence[Scan]) -> tuple[str, ...]:
    """What tells the files of one scan apart, such as _t1 and _t2."""
    common = fold(formats.without_extension(common_name([scan.path for scan in channels])).name)
    shared = all(scan.stem.startswith(common) and scan.stem != common for scan in channels)
    return tuple(scan.stem.removeprefix(common) if shared else scan.stem for scan in channels)


def group_channels(images: Sequence[Scan], suffixes: Sequence[str]) -> list[list[Scan]]:
    """Files that differ only in these endings are one scan's channels, in the endings' order."""
    groups: dict[tuple[Path, str], dict[int, Scan]] = defaultdict(dict)
    for scan in images:
        suffix = max((s for s in suffixes if scan.stem.endswith(s)), key=len, default=None)
        if suffix is None:
            groups[scan.path, ""][0] = scan
        else:
            key = scan.stem.removesuffix(suffix) + formats.extension(scan.path)
            groups[scan.path.parent, key][suffixes.index(suffix)] = scan
    return [[group[index] for index in sorted(group)] for group in groups.values()]


def _families(images: Sequence[Scan], ending: re.Pattern[str]) -> dict[tuple[Path, str], dict[str, Scan]]:
    """The files of a folder whose names differ only in `ending`, by their common part and then by their ending."""
    families: dict[tuple[Path, str], dict[str, Scan]] = defaultdict(dict)
    for scan in images:
        if match := ending.fullmatch(scan.stem):
            families[scan.path.parent, match[1]][match[2]] = scan
    return families


def numbered_suffixes(images: Sequence[Scan]) -> list[str]:
    """_0000, _0001 and so on, if they number each case's channels. In c_0000 and c_0001 they number the cases."""
    families = _families(images, _NUMBERED)
    patterns = Counter(tuple(sorted(family)) for family in families.values())
    usual = max(patterns, key=patterns.__getitem__, default=())
    if len(usual) < 2 or list(usual) != [f"_{index:04}" for index in range(len(usual))]:
        return []
    names = {name for _, name in families}
    return list(usual) if all(re.search(r"\d", name) for name in names) or patterns[usual] > 2 else []


def other_contrasts(images: Sequence[Scan], suffixes: Sequence[str]) -> set[Scan]:
    """The files, such as a_t2, that lie beside a channel, such as a_t1, and have none of the channels' endings."""
    wanted = {scan for scan in images if scan.stem.endswith(tuple(suffixes))}
    families = (set(family.values()) for family in _families(images, _CONTRAST).values())
    return {scan for family in families if family & wanted for scan in family - wanted}


def unclear_contrasts(lone: Sequence[Scan], labelled: set[Scan]) -> Iterator[str]:
    """A problem if an unlabelled scan may well be a channel of another. `lone` are the scans of one file each."""
    for family in _families(lone, _CONTRAST).values():
        if len(family) > 1 and not labelled.issuperset(family.values()):
            every = ", ".join(f"{suffix}: {index}" for index, suffix in enumerate(family))
            first = next((suffix for suffix, scan in family.items() if scan in labelled), next(iter(family)))
            yield (
                f"{' and '.join(str(scan.path) for scan in family.values())} may be channels of one scan. If they "
                f"are, give --channel_suffixes '{{{every}}}'. For one alone, give --channel_suffixes '{{{first}: 0}}'."
            )
            return  # the setting settles them all


def second_masks(groups: Sequence[Sequence[Scan]], images: Sequence[Scan]) -> set[Scan]:
    """The masks among `images`, found by reading one file for each ending in `groups`, the would-be channels.

    Numbered channels are meant as such, so a mask may be one.
    """
    is_mask: dict[str, bool | None] = {}
    for group in (group for group in groups if len(group) > 1):
        for scan, suffix in zip(group, suffixes_of(group), strict=True):
            if is_mask.get(suffix) is None and not _NUMBERED.fullmatch(scan.stem) and not scan.path.is_dir():
                is_mask[suffix] = holds_mask(scan.path)
    if False not in is_mask.values():  # with no scan among them, the audit says so
        return set()
    endings = [suffix for suffix, found in is_mask.items() if found]
    inner = tuple(suffix for suffix in endings if not suffix[0].isalnum())
    return {scan for scan in images if scan.stem in endings or scan.stem.endswith(inner)}
