"""What `check` and `train` say about a cohort and its plan."""

import json

import numpy as np

from ..cohort.survey import Survey, survey_dataset
from ..config.layering import Config
from ..errors import InputError
from ..io.volume import describe
from ..planning import Plan, make_plan
from ..tables import text_table

SHEET_CASES = 24


def check_cohort(config: Config) -> None:
    from ..hardware import find_hardware
    from ..report.pictures import Overlay, draw_sheet

    survey = survey_dataset(config)
    print(describe_cohort(survey))
    problems = list(survey.problems)
    if any(label.structures for label in survey.labels) and len({r.image.channels for r in survey.training}) == 1:
        try:
            hardware = find_hardware(config["device"], config["precision"])
            plan = make_plan(survey, config, hardware)
            print(describe_plan(plan, str(hardware)))
        except InputError as error:
            problems += error.args
    if shown := survey.training[:SHEET_CASES]:
        sheet = config["output_dir"] / "contact-sheet.png"
        draw_sheet((Overlay.of(record.case).panel() for record in shown), sheet, "Training scans, with their labels")
        print(f"Contact sheet of the first {len(shown)} training scans: {sheet}")
    if problems:
        raise InputError(*problems)
    print("No problems found.")


def _range(sizes: list[np.ndarray]) -> str:
    if not sizes:
        return "not stored"
    low, high = describe(np.min(sizes, 0)), describe(np.max(sizes, 0))
    return low if low == high else f"{low} to {high}"


def cohort_table(survey: Survey) -> list[list[str]]:
    rows = [["", "scans", "channels", "size (voxels)", "spacing (mm)", "foreground"]]
    for use, records in survey.records.items():
        if images := [record.image for record in records]:
            shares = [
                sum(s.voxels for s in r.label.structures.values()) / r.image.shape.prod() for r in records if r.label
            ]
            rows.append(
                [
                    use,
                    str(len(images)),
                    "/".join(sorted({str(image.channels) for image in images})),
                    _range([image.shape for image in images]),
                    _range([image.spacing for image in images if image.spacing is not None]),
                    f"{np.mean(shares):.2%}" if shares else "",
                ]
            )
    return rows


def describe_cohort(survey: Survey) -> str:
    notes = list(survey.notes)
    if survey.cohort.hidden:
        notes.append(f"The labels of {len(survey.cohort.hidden)} unlabelled scans are hidden.")
    if len(survey.cohort.labeled) == 1:
        notes.append("There is only one labelled scan, so copy-paste mixes crops of that scan. More labels will help.")
    if not survey.cohort.unlabeled:
        notes.append("There are no unlabelled scans, so training is supervised, on the labels alone.")
    return "\n".join(["Cohort", text_table(cohort_table(survey)), *(f"  Note: {note}" for note in notes)])


def describe_plan(plan: Plan, hardware: str) -> str:
    rows = [[name, json.dumps(value, ensure_ascii=False), plan.reasons[name]] for name, value in plan.values.items()]
    return f"Plan for {plan.settings['method']} on {hardware}\n{text_table(rows)}"
