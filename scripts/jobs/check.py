"""What `check` and `train` say about a cohort and its plan."""

import json

from ..cohort.options import DataOptions
from ..cohort.summary import cohort_table, describe_cohort  # noqa: F401
from ..cohort.survey import survey_dataset
from ..config.layering import Config
from ..errors import InputError
from ..planning import Plan, make_plan
from ..tables import text_table

SHEET_CASES = 24


def check_cohort(config: Config) -> None:
    from ..hardware import find_hardware
    from ..report.pictures import Overlay, draw_sheet

    survey = survey_dataset(DataOptions.from_config(config))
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


def describe_plan(plan: Plan, hardware: str) -> str:
    rows = [[name, json.dumps(value, ensure_ascii=False), plan.reasons[name]] for name, value in plan.values.items()]
    return f"Plan for {plan.settings['method']} on {hardware}\n{text_table(rows)}"
