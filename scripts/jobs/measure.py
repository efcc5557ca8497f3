"""The measure job: give each scan its best mask, read the reviewer's marks, and write the table and the page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from tqdm import tqdm

from ..cohort.cases import Case, Cohort, named
from ..cohort.datalists import is_datalist
from ..cohort.drafts import draft_name, write_draft
from ..cohort.layouts import find_references, read_cohort, with_reading
from ..cohort.naming import natural
from ..cohort.options import DataOptions
from ..cohort.outputs import OutputFolder
from ..cohort.provenance import CORRECTED, DRAFTS, LABEL, PREDICTION, Written
from ..cohort.segments import match_segments
from ..cohort.subjects import with_subjects
from ..cohort.summary import MOST_NAMED, describe_passed_over
from ..cohort.walk import holds_mask, is_own_output, list_files
from ..config.layering import Config, override
from ..config.table import MEASURE_READS, NOT_WITH_A_MODEL, defaults
from ..errors import InputError, naming_memory, noting
from ..files import locked, write_csv, write_text
from ..inference.segment import Segmenter
from ..io.names import printable
from ..labels.scheme import LabelScheme
from ..model.classes import moved_classes
from ..model.run import RunFolder, model_config
from ..study.best_mask import Measurer, colours_of
from ..study.handmade import MASKS, Handmade, with_mask
from ..study.marks import mark_of, read_marks
from ..study.measurements import ACCEPTED, COLUMNS, REJECTED, Ledger, Measurement, volume_rows
from ..study.review import PICTURES, review_page
from .predict import load_segmenter

TABLE = Path("volumes.csv")
PAGE = Path("review.html")
LEDGER = ".dcpseg-measurements.json"


def measure_cohort(settings: Config, models: Sequence[str | PathLike[str]], marks_file: Path | None) -> Path:
    """A scan that cannot be measured is left out, and named once the rest are written."""
    config, segmenter = _prepare(settings, models)
    out = config["output_dir"]
    with locked(out, "measuring"):
        ledger = Ledger.read(out / LEDGER)
        labels = (
            segmenter.labels
            if segmenter
            else LabelScheme(config["classes"] or ledger.classes, ledger.merged, ledger.regions)
        )
        cohort, cases = _find_cases(config, labels, masks_alone=segmenter is None)
        folder = OutputFolder(out, cases)
        for name in (TABLE, PAGE):
            folder.check_free(name)
        marks = read_marks(out, marks_file)
        handmade = Handmade(cases, out, RunFolder(Path(segmenter.models[0].folder)) if segmenter else None)
        problems = [*cohort.problems, *(f"{file}: is named after no scan. Rename it." for file in handmade.strays)]
        measurer = Measurer(
            out, OutputFolder(out / MASKS, cases, labels.classes, labels.regions), handmade, labels, segmenter
        )
        measured = _measure_all(cases, measurer, ledger, problems)
        if not measured:
            raise InputError(*problems or [f"no scan in {config['dataset_dir']} has a mask. Give --model to predict."])

        names = labels.names or _names_found(measured, cohort)
        marked = {m.case: mark_of(m, marks) for m in measured}
        rows = [row for m in measured for row in volume_rows(m, names, marked[m.case])]
        table = folder.write(TABLE, lambda path: write_csv(path, rows, COLUMNS))
        page = review_page(out.name, measured, marked, names, colours_of(labels, names))
        folder.write(PAGE, lambda path: write_text(path, page))
        _summarise(measured, marked, out)
        rejected = {m.case: m for m in measured if marked[m.case] == REJECTED}
        for case in (case for case in cases if case.name in rejected):
            with noting(problems):
                _offer_draft(case, rejected[case.name], folder.inner(DRAFTS), names)
    if problems:
        raise InputError(*problems)
    return table


def _prepare(settings: Config, models: Sequence[str | PathLike[str]]) -> tuple[Config, Segmenter | None]:
    """The settings for reading the data, and the model, which takes all the other settings."""
    own = {name: defaults("train")[name] for name in MEASURE_READS}
    if not models:
        return override(own, settings), None
    if unfit := [name for name in NOT_WITH_A_MODEL if settings.get(name)]:
        raise InputError(f"measure writes plain masks of the model's own classes. Drop --{unfit[0]}.")
    config = override(own, {name: value for name, value in settings.items() if name in own})
    for_model = {name: value for name, value in settings.items() if name not in own}
    for_model |= {"bundle_root": models[0], "other_models": list(models[1:])}
    stored = model_config(for_model)
    config |= {name: config[name] or stored[name] for name in ("channel_suffixes", "series")}
    return config, load_segmenter(for_model)


def _find_cases(config: Config, labels: LabelScheme, masks_alone: bool) -> tuple[Cohort, list[Case]]:
    """All the scans, whatever their use in training. With `masks_alone`, the data may be masks with no scans."""
    known = {"classes": labels.classes or None, "merge_classes": labels.merged, "regions": labels.regions}
    options = DataOptions.from_config(config | known)
    cohort = (_masks_without_scans(options) if masks_alone else None) or read_cohort(options)
    if not config["classes"] and (
        moved := moved_classes(labels.classes, {n: v for v, n in cohort.class_names.items()})
    ):
        raise InputError(
            f"{options.dataset_dir} gives {moved[0]!r} another value than the model's {labels.classes[moved[0]]}, so "
            "their volumes would be mixed up. Number the labels as the model does, or save them with named segments."
        )
    for line in describe_passed_over(cohort.passed_over):
        print(line)
    by_scan = {case.image: case for cases in reversed(cohort.groups().values()) for case in cases}
    return cohort, named(sorted(by_scan.values(), key=lambda case: natural(case.path)))


def _masks_without_scans(options: DataOptions) -> Cohort | None:
    """A folder that holds only masks, each of which then stands in for its scan."""
    source = options.dataset_dir
    if is_datalist(source):
        return None
    cohort = Cohort()
    masks = find_references(options, cohort)
    files = list_files(source, keep_output=lambda file: is_own_output(file, source)).scans
    if len(masks) != len(files) or False in (holds_mask(mask.files[0]) for mask in masks):
        return None
    cases = with_reading(with_subjects([Case(m.files, m.files, m.stacked, m.path) for m in masks]), options, cohort)
    known = options.classes or {name: value for value, name in cohort.class_names.items() if value}
    table = match_segments(cases, known, chosen=bool(options.classes))
    cohort.problems += table.problems
    cohort.class_names |= {value: name for name, value in table.values.items()}
    cohort.labeled = [replace(case, segments=tuple(table.values.items())) for case in cases]
    return cohort


def _measure_all(cases: list[Case], measurer: Measurer, ledger: Ledger, problems: list[str]) -> list[Measurement]:
    measured = []
    bare = []
    ledger.classes = dict(measurer.labels.classes)
    ledger.merged = measurer.labels.merged
    ledger.regions = measurer.labels.regions
    try:
        for case in tqdm(cases, "measuring", leave=False, disable=None, unit="scan"):
            with noting(problems), naming_memory(f"measuring {case.image[0]}"):
                earlier = ledger.measurements.get(case.name)
                if (measurement := measurer(case, earlier)) is None:
                    bare.append(case.name)
                    continue
                ledger.measurements[case.name] = measurement
                measured.append(measurement)
                _remove_old_pictures(measurer.out, earlier, measurement)
    finally:  # after Ctrl-C, the same command goes on from here
        ledger.write(measurer.out / LEDGER)
    if bare and measured:
        more = f" and {len(bare) - MOST_NAMED} more" if len(bare) > MOST_NAMED else ""
        print(f"Not measured, as they have no mask and no --model is given: {', '.join(bare[:MOST_NAMED])}{more}")
    return measured


def _remove_old_pictures(out: Path, earlier: Measurement | None, now: Measurement) -> None:
    for name in {plane["file"] for plane in (earlier.planes if earlier else [])} - {p["file"] for p in now.planes}:
        for ending in ("jpg", "png"):
            (out / PICTURES / f"{Path(name).name}.{ending}").unlink(missing_ok=True)


def _names_found(measured: list[Measurement], cohort: Cohort) -> dict[int, str]:
    values = {int(value) for measurement in measured for value in measurement.voxels} | cohort.class_names.keys() - {0}
    return {value: cohort.class_names.get(value, f"class {value}") for value in sorted(values or {1})}


def _summarise(measured: list[Measurement], marks: dict[str, str], out: Path) -> None:
    sources = Counter(measurement.source for measurement in measured)
    verdicts = Counter(marks.values())
    print(
        f"Measured {len(measured)} scans into {out / TABLE}: "
        f"{sources[LABEL]} by their label, {sources[CORRECTED]} by a correction, {sources[PREDICTION]} by prediction."
    )
    if len(models := {measurement.model for measurement in measured} - {""}) > 1:
        print(f"The predictions are from {len(models)} models. Give --model to make them all one model's.")
    if flagged := [measurement for measurement in measured if measurement.flags]:
        print(f"{len(flagged)} are flagged, such as {flagged[0].case}: {'; '.join(flagged[0].flags)}")
    print(f"Review them in {out / PAGE}: {verdicts[ACCEPTED]} accepted, {verdicts[REJECTED]} rejected so far.")


def _offer_draft(case: Case, rejected: Measurement, drafts: OutputFolder, names: dict[int, str]) -> None:
    if rejected.source != PREDICTION:
        print(f"  {case.name}: you rejected a mask of your own. Correct the file that it came from.")
        return
    file = drafts.path / draft_name(case)
    scan = case.read_image()
    mask = with_mask(case, drafts.path.parent / rejected.file).read_label(scan)
    if not file.exists() or Written.into([drafts.path]).holds(file):  # if not, someone has begun on it
        write_draft(
            drafts,
            case,
            mask.data[0],
            replace(scan, overlaps=mask.overlaps),
            {name: value for value, name in names.items()},
        )
    print(printable(f"  {case.name}: correct {file} in 3D Slicer, save it there, and run this command again."))
