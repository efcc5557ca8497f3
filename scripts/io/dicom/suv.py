"""PET as standardised uptake values by body weight, following QIBA's vendor-neutral rules."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta

from pydicom import Dataset
from pydicom.valuerep import DA, DT, TM

from .frames import number
from .headers import text

_DAY = timedelta(days=1)
_PHILIPS_FACTOR = 0x70531000  # from counts to SUV
_GE_SCAN_TIME = 0x0009100D
_LEAST_DOSE = 1e5  # Bq. A smaller number was typed in another unit.
_MOST_WEIGHT = 700  # kg, likewise
_MOST_HALF_LIVES = 10  # after which nothing is left to scan, so that the dates must have been shifted


def suv_factors(datasets: Sequence[Dataset]) -> list[float] | None:
    """For each file of a PET series, what turns its values into SUV. None if the headers do not allow it."""
    first = datasets[0]
    try:
        if first.Units == "GML":
            return [1.0] * len(datasets)
        if first.Units == "CNTS":
            factors = [float(dataset[_PHILIPS_FACTOR].value) for dataset in datasets]
            return factors if min(factors) > 0 else None
        drug = first.RadiopharmaceuticalInformationSequence[0]
        dose = number(drug.RadionuclideTotalDose)
        weight = number(first.PatientWeight)
        if first.Units != "BQML" or dose < _LEAST_DOSE or not 0 < weight < _MOST_WEIGHT:
            return None
        return [1000 * weight / dose * 2**decay for decay in _half_lives(datasets, drug)]
    except (AttributeError, LookupError, TypeError, ValueError):  # something that is needed is missing or empty
        return None


def _half_lives(datasets: Sequence[Dataset], drug: Dataset) -> list[float]:
    """For each file: from the injection to the moment that its activity is given for."""
    correction = datasets[0].DecayCorrection
    if correction == "ADMIN":
        return [0.0] * len(datasets)
    if correction == "NONE":
        return [_since_injection(_middle_of_frame(dataset), drug) for dataset in datasets]
    return [_since_injection(_start_of_scan(datasets), drug)] * len(datasets)


def _moment(dataset: Dataset, prefix: str) -> datetime:
    day = DA(text(dataset, f"{prefix}Date") or text(dataset, "SeriesDate")) or date.min
    return datetime.combine(day, TM(text(dataset, f"{prefix}Time")))


def _middle_of_frame(dataset: Dataset) -> datetime:
    return _moment(dataset, "Acquisition") + timedelta(milliseconds=number(dataset.get("ActualFrameDuration")) / 2)


def _start_of_scan(datasets: Sequence[Dataset]) -> datetime:
    """The series' time, unless later processing has overwritten it."""
    first = datasets[0]
    series = _moment(first, "Series")
    acquired = min((_moment(item, "Acquisition") for item in datasets if text(item, "AcquisitionTime")), default=series)
    if series > acquired and _GE_SCAN_TIME in first and text(first, "Manufacturer").upper().startswith("GE"):
        stated = first[_GE_SCAN_TIME].value
        return _local(stated.decode() if isinstance(stated, bytes) else stated)
    return min(series, acquired)


def _local(stamp: str) -> datetime:
    moment = DT(str(stamp).strip())
    return datetime.combine(moment.date(), moment.time())


def _since_injection(moment: datetime, drug: Dataset) -> float:
    half_life = timedelta(seconds=float(drug.RadionuclideHalfLife))
    if not half_life:
        raise ValueError("no half-life")
    stamp = text(drug, "RadiopharmaceuticalStartDateTime")
    if stamp and 0 <= (moment - _local(stamp)) / half_life < _MOST_HALF_LIVES:
        return (moment - _local(stamp)) / half_life
    # Only the time of day is known. That is enough for a nuclide that is gone within a day or two.
    injected = _local(stamp).time() if stamp else TM(text(drug, "RadiopharmaceuticalStartTime"))
    elapsed = (moment - datetime.combine(moment.date(), injected)) % _DAY
    if elapsed > _DAY - timedelta(minutes=5):  # a dynamic scan starts just before the injection
        elapsed -= _DAY
    if half_life > _DAY / 4 or elapsed / half_life > _MOST_HALF_LIVES:
        raise ValueError("the day of the injection is unknown")
    return elapsed / half_life
