"""A grid for scoring an RTSTRUCT or a SEG, which has none of its own."""

from dataclasses import replace

from ..cohort.cases import Case
from ..io import formats
from ..io.volume import Volume


def lay_together(prediction: Case, reference: Case) -> tuple[Volume, Volume]:
    """Both labels on the grid of the one that has a grid; or else on the series', or on one around them both."""
    series = formats.series_grid(reference.image)
    if prediction.is_drawn and reference.is_drawn:
        grid = series or _around(prediction, reference)
        return prediction.read_label(grid), reference.read_label(grid)
    drawn, other = (prediction, reference) if prediction.is_drawn else (reference, prediction)
    fixed = other.read_label()
    if series and (placed := fixed.on_grid_of(series)) is not None:
        fixed = replace(series, data=placed[None], segments=fixed.segments, mark=fixed.mark, overlaps=fixed.overlaps)
    elif fixed.cropped and fixed.affine is not None:
        fixed = fixed.grown_to_hold(_around(drawn))
    laid = drawn.read_label(fixed)
    return (laid, fixed) if prediction.is_drawn else (fixed, laid)


def _around(*cases: Case) -> Volume:
    from ..io.dicom.drawings import grid_around  # pydicom is slow to load

    drawings = [formats.read_drawing(file) for case in cases for file in case.label]
    return grid_around(sorted(drawings, key=lambda drawing: not drawing.empty_means_absent))  # a SEG's pixels first
