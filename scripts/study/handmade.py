"""The masks that a person has made or changed: labels, and corrections saved among dcpseg's own output."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..cohort.cases import Case
from ..cohort.coverage import coverage_of
from ..cohort.drafts import SCAN_COPIES, draft_name
from ..cohort.provenance import CORRECTED, DRAFTS, LABEL, PREDICTION, Written
from ..io import formats
from ..io.volume import Volume
from ..model.run import RunFolder

MASKS = "masks"
_ADDED = re.compile(r"(?:\.seg|[-_]label|[-_]seg|[-_]corrected)$", re.IGNORECASE)  # to a file's name, on saving


@dataclass(frozen=True)
class Found:
    """A mask on its scan's grid, with the file that it is from and its source."""

    label: Volume
    file: Path
    source: str
    is_partial: bool = False  # whether only a part is drawn, so that it has no volume to measure


def with_mask(case: Case, file: Path) -> Case:
    """The case with one plain label map in place of whatever label it has."""
    return replace(case, label=(file,), stacked=False, corrected=False, masks=(), structures=())


def _stems(name: Path) -> Iterator[Path]:
    """A file's name, and then that name with one ending less, and so on: a.nii.seg.nrrd may belong to a."""
    while name.name:
        yield name
        stem = formats.without_extension(name).name if formats.extension(name) else _ADDED.sub("", name.name)
        if stem in (name.name, ""):
            return
        name = name.with_name(stem)


class Handmade:
    """Finds each case's label and corrections.

    Args:
        cases: all the scans.
        out: the folder of `measure`, whose masks and drafts may have been corrected.
        run: the model's folder, whose drafts may have been corrected too.

    Attributes:
        strays: the files among the masks and drafts that are not dcpseg's, and are named after no scan.
    """

    def __init__(self, cases: Sequence[Case], out: Path, run: RunFolder | None) -> None:
        self.strays: list[Path] = []
        self._edits: dict[str, list[Path]] = defaultdict(list)
        own = [out / MASKS, out / DRAFTS]
        drafts = [out / DRAFTS, *([run.path / DRAFTS] if run else [])]
        self._ours = Written.into([*own, *drafts])
        labels = [case.label[0] for case in cases if case.label]
        self._records = [Written.around(labels, folder) for folder in drafts]
        # Of the masks, only the predictions count here, which alone have classes. The rest are copies of labels.
        predictions = {file: classes for file, classes in self._ours.files.items() if classes}
        self._records.append(Written(predictions, self._ours.fingerprints))
        self._find_edits(cases, own)
        if run and run.datalist.exists() and (run.path / DRAFTS).is_dir():
            self._find_suggested_drafts(cases, run)

    def _find_edits(self, cases: Sequence[Case], folders: list[Path]) -> None:
        by_name = {name: case for case in cases for name in (Path(case.name), case.output, draft_name(case))}
        taken = {file for case in cases for file in (*case.image, *case.label)}
        for folder in folders:
            for file in sorted(filter(formats.extension, folder.rglob("*"))):
                name = file.relative_to(folder)
                hidden = any(part.startswith(".") for part in name.parts)
                is_scan = folder.name == DRAFTS and file.is_relative_to(folder / SCAN_COPIES)
                if hidden or is_scan or file in taken or self._ours.holds(file):
                    continue
                if case := next((by_name[stem] for stem in _stems(name) if stem in by_name), None):
                    self._edits[case.name].append(file)
                else:
                    self.strays.append(file)

    def _find_suggested_drafts(self, cases: Sequence[Case], run: RunFolder) -> None:
        """These go by the scan's path, as another cohort may use the same names."""
        drafts = {case.image: run.path / DRAFTS / draft_name(case) for case in run.cohort().unlabeled}
        for case in cases:
            file = drafts.get(tuple(image.absolute() for image in case.image))
            if file and file.exists() and not self._ours.holds(file):
                self._edits[case.name].append(file)

    def edits(self, case: Case) -> list[Path]:
        """The files that may be corrections of the case's mask, the newest first."""
        return sorted(self._edits[case.name], key=lambda file: -file.stat().st_mtime_ns)

    def label(self, case: Case, scan: Volume) -> Found | None:
        """The case's own label, which may turn out to be a model's unedited output."""
        if not case.label:
            return None
        stored = replace(case, segments=None).read_label(scan)
        sources = {record.source(stored, case) for record in self._records}
        source = next(source for source in (PREDICTION, CORRECTED, LABEL) if source in sources)
        is_partial = source != PREDICTION and coverage_of(case, stored).undrawn is not None
        return Found(case.matched_by_name(stored), case.label[0], source, is_partial)

    def corrections(self, case: Case, scan: Volume, classes: dict[str, int]) -> Iterator[Found]:
        """The newest first. A file that was saved again with no voxel changed is no correction.

        Nor is a draft of a few slices, which has no volume.
        """
        for file in self.edits(case):
            segments = tuple((dict(case.segments or ()) | classes).items())
            edited = replace(with_mask(case, file), segments=segments)
            stored = replace(edited, segments=None).read_label(scan)
            is_partial = np.isin(stored.data, edited.ignored_values(stored)).any()
            if not is_partial and self._ours.source(stored, edited) != PREDICTION:
                yield Found(edited.matched_by_name(stored), file, CORRECTED)
