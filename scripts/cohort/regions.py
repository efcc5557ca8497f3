"""Which classes of a cohort are regions, by what the user or the data set's description says."""

from collections.abc import Mapping

from ..errors import InputError
from ..labels.regions import Region, Regions, numbered
from .cases import Cohort
from .naming import words
from .options import DataOptions


def named_regions(regions: Regions, classes: Mapping[str, int]) -> tuple[Region, ...]:
    """The regions, with the spellings and numbers of `classes`. There are none if it names only other classes."""
    spellings = {words(name): name for name in classes}
    regions = {spellings.get(words(name), name): values for name, values in regions.items()}
    return numbered(regions, classes) if classes.keys() <= regions.keys() else ()


def settle_regions(options: DataOptions, cohort: Cohort) -> None:
    """Give the cohort the regions by which its plain label maps are read: the user's, or else the data set's."""
    classes = options.classes or {}
    declared = {region.name: region.values for region in cohort.regions}
    if options.merge_classes:
        cohort.regions = ()
    elif options.regions:
        cohort.regions = named_regions(options.regions, classes)
        if not cohort.regions:
            raise InputError(
                f"classes names {', '.join(classes)}, but regions lists {', '.join(options.regions)}. Drop classes."
            )
    elif classes:
        cohort.regions = named_regions(declared, classes) if declared else ()
    cohort.reading.pop("regions", None)
    if cohort.regions:
        cohort.reading["regions"] = cohort.regions
        cohort.class_names = {region.number: region.name for region in cohort.regions}
        cohort.declared = set(cohort.class_names)
