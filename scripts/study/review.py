"""review.html: every scan, most doubtful first. It loads a scan's pictures only when it shows them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.colors import to_hex

from ..cohort.provenance import CORRECTED, LABEL, PREDICTION
from ..labels.colours import Colour
from ..scoring.removed import amount
from .marks import mask_id
from .measurements import Measurement, most_doubtful_first

PICTURES = "review"  # the folder beside the page
_SOURCES = {LABEL: "Your label", CORRECTED: "Your correction", PREDICTION: "Prediction"}


def review_page(
    name: str,
    measurements: Sequence[Measurement],
    marks: Mapping[str, str],
    names: Mapping[int, str],
    colours: Mapping[int, Colour],
) -> str:
    """`marks` are by case. `names` and `colours` are by label value."""
    confidences = sorted(m.confidence for m in measurements if m.confidence is not None)
    places = {confidence: place for place, confidence in reversed(list(enumerate(confidences, 1)))}
    scans = [_scan(m, marks[m.case], names, places, len(confidences)) for m in most_doubtful_first(measurements)]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    legend = [(text, to_hex(colours[value])) for value, text in names.items()]
    return environment.get_template("review.html").render(name=name, scans=scans, legend=legend, pictures=PICTURES)


def _scan(
    measurement: Measurement, mark: str, names: Mapping[int, str], places: Mapping[float, int], predictions: int
) -> dict[str, Any]:
    """`places` has each confidence's place among the `predictions`, from the lowest."""
    reasons = list(measurement.flags)
    if measurement.confidence is not None:
        place = places[measurement.confidence]
        reasons.append(f"confidence {measurement.confidence:.2f}, number {place} from the lowest of {predictions}")
    return {
        "case": measurement.case,
        "mask": mask_id(measurement),
        "source": _SOURCES[measurement.source] + (f" by {measurement.model}" if measurement.model else ""),
        "brief": measurement.source if measurement.confidence is None else f"{measurement.confidence:.2f}",
        "flagged": bool(measurement.flags),
        "doubt": "; ".join(filter(None, [*reasons, measurement.reason])),
        "volumes": [_volume(measurement, value) for value in names],
        "mark": mark,
        "planes": measurement.planes,
    }


def _volume(measurement: Measurement, value: int) -> str:
    voxels = measurement.voxels.get(str(value), 0)
    millilitres = measurement.millilitres(voxels)
    return amount(voxels, "voxels") if millilitres is None else amount(millilitres, "ml")
