"""The contact sheet of `check`: a slice of each of the first scans, taken while the survey has them in memory."""

from pathlib import Path

import numpy as np

from ..cohort.cases import Case
from ..cohort.records import Survey
from ..io.names import printable
from ..io.volume import Volume
from ..labels.overlaps import flattened
from ..report.pictures import Overlay, Panel, draw_sheet

SHEET_CASES = 24  # four rows of six still fit on a screen


class ContactSheet:
    """Give `note` to the survey, and then call `draw`."""

    def __init__(self) -> None:
        self._panels: dict[tuple[tuple[Path, ...], ...], Panel] = {}  # by a case's files

    def note(self, case: Case, scan: Volume, label: Volume | None) -> None:
        if len(self._panels) < SHEET_CASES:
            image = scan.canonical()
            empty = np.zeros_like(image.data[0], np.uint8)
            drawn = empty if label is None else flattened(label.canonical().data[0], label.overlaps)
            overlay = Overlay(case.name, image.data[0], image.spacing, drawn, empty)
            self._panels[case.image, case.label] = overlay.panel()

    def draw(self, survey: Survey, path: Path) -> None:
        """The cases that stop a training come first. Held-out cases are shown only if they do."""
        stopping = [finding.case for finding in survey.findings if finding.remedy]
        cases = list(dict.fromkeys([*stopping, *(record.case for record in survey.training)]))[:SHEET_CASES]
        if cases:
            panels = (self._panels.get((case.image, case.label)) or Overlay.of(case).panel() for case in cases)
            draw_sheet(panels, path, "Scans, with their labels", survey.cohort.class_names)
            print(printable(f"{path}: the first {len(cases)} scans"))
