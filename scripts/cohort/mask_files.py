"""Finding the labels that are stored as one mask file per structure."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..io import formats
from .naming import Scan, pair, prefixes_of, without_label_words, words
from .segments import has_name


def structure_name(file: Path, case: str) -> str:
    """Liver for Liver.nii, mask_Liver.nii and, if the `case` is a1, a1_Liver.nii."""
    stem = formats.without_extension(file).name
    start = next((prefix for prefix in prefixes_of(stem) if words(prefix) == words(case)), "")
    return without_label_words(stem[len(start) :].lstrip("-_. ")) or stem


def listed_names(files: Sequence[Path], image: Path) -> list[str]:
    """The structures' names for a datalist's masks, which may begin with all or part of the image's name."""
    stem = formats.without_extension(image).name
    shared = [
        start
        for start in (stem, *prefixes_of(stem)[::-1], image.parent.name)
        if all(words(start) in map(words, prefixes_of(file.name)) for file in files)
    ]
    return [structure_name(file, shared[0] if shared else "") for file in files]


def gather_masks(labels: Sequence[Scan], images: Sequence[Scan]) -> list[Scan]:
    """The labels, with each scan's masks as one.

    Masks are labels that no image is named like, but that lie in an image's folder, as in s1/segmentations/liver.nii,
    or begin with its name, as in labels/s1_liver.nii. Their names must recur, which those of stray labels do not.
    """
    paired = pair(labels, images)
    settled = {label.path.parent for label in paired}
    claimed = {image for found in paired.values() for image in found}
    free = [image for image in images if image not in claimed]
    keys = {key for image in free for key in (image.key, image.key.removesuffix("_0000"))}
    groups = defaultdict(list)
    for label in labels:
        if label.path.parent not in settled and formats.extension(label.path) and not label.masks:
            case = next((prefix for prefix in prefixes_of(label.key)[::-1] if prefix in keys), "")
            if (case or label.folders) and has_name(structure_name(label.path, case)):
                groups[label.path.parent, case].append(label)
    joined = {_as_one(members, case): members for (_, case), members in groups.items()}
    owners = pair(list(joined), free)
    uses = Counter(words(name) for label in owners for name in set(label.masks))
    recurring = {label for label in owners if any(uses[words(name)] > 1 for name in label.masks)}
    of_one_image = {label for label, found in owners.items() if len(found) == 1}
    if not recurring and not any(len(label.masks) > 1 for label in of_one_image):
        return list(labels)
    real = [label for label in owners if label in recurring or label in of_one_image]
    used = {member for label in real for member in joined[label]}
    return [label for label in labels if label not in used] + real


def _as_one(members: Sequence[Scan], case: str) -> Scan:
    files = tuple(member.path for member in members)
    known_as = case or "".join(members[0].folders[-1:])
    masks = tuple(structure_name(file, known_as) for file in files)
    return replace(members[0], files=files, stem=case or "seg", role="label", masks=masks)
