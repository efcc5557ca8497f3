"""What is known of a cohort once every case has been read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..io.oblique import NO_AXIS
from ..labels.regions import regions_to_learn
from .cases import Case, Cohort
from .measure import ImageFacts, LabelFacts
from .subjects import SUBJECT, subject_key


@dataclass(frozen=True)
class Record:
    """What one case holds. The digests are of its voxels, whatever their format or axis order."""

    case: Case
    image: ImageFacts
    image_digest: str
    label_digest: str = ""
    label: LabelFacts | None = None
    undrawn_classes: tuple[int, ...] = ()  # the values of those that nobody has looked for in this scan
    as_digested: ImageFacts | None = None  # in the digests' axes, if `image` was measured in others

    @property
    def content(self) -> str:
        image = self.as_digested or self.image
        spacing = None if image.spacing is None else image.spacing.round(5).tolist()
        return f"{self.image_digest} {self.label_digest} {spacing}{self.undrawn_classes or ''}"

    @property
    def is_whole(self) -> bool:
        """Whether it has a label in which every voxel and every class is drawn."""
        return self.label is not None and self.label.part is None and not self.undrawn_classes

    @property
    def identities(self) -> list[str]:
        """Two cases that share one of these belong on the same side of any split: the scan, and its subject."""
        return [self.image_digest, *([SUBJECT + subject_key(self.case.subject)] if self.case.subject else [])]


@dataclass(frozen=True)
class Finding:
    """A scan or a label that stands out from its cohort.

    Args:
        case: the case that it is part of.
        text: what stands out, to follow the file's name.
        value: the class, if it is about one in the label; None if it is about the scan.
        remedy: what to do. A finding that has one stops the training, unless its case is in `accept`.
    """

    case: Case
    text: str
    value: int | None = None
    remedy: str = ""

    def __str__(self) -> str:
        file = self.case.image[0] if self.value is None else self.case.label[0]
        return f"{file}: {self.text}."


@dataclass
class Survey:
    """A cohort, with a record of each case that could be read.

    Args:
        records: by use, as in `Cohort.groups`.
        problems: all that stops a training.
        findings: all that stands out, whether it stops a training or not.
        oblique_axis: the one that the scans were straightened to, before they were measured.
    """

    cohort: Cohort
    records: dict[str, list[Record]]
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    oblique_axis: int | str = NO_AXIS

    @property
    def everything(self) -> list[Record]:
        return [record for records in self.records.values() for record in records]

    @property
    def training(self) -> list[Record]:
        return self.records["labeled"] + self.records["unlabeled"]

    @property
    def labels(self) -> list[LabelFacts]:
        """Those of the training cases, which alone may shape the plan."""
        return [record.label for record in self.records["labeled"] if record.label]

    def regions(self, classes: Mapping[str, int]) -> dict[str, list[int]]:
        """The `regions` setting for a model of these classes, by the training labels. Empty if none overlap."""
        labelled = self.records["labeled"]
        labels = [(record.label.combinations, record.undrawn_classes) for record in labelled if record.label]
        return regions_to_learn(classes, labels, {region.name: region.values for region in self.cohort.regions})

    def class_name(self, value: int) -> str:
        return self.cohort.class_names.get(value, f"class {value}")
