"""The check job: audit a data set, write its tables and its contact sheet, and show the plan."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..cohort.cases import Case
from ..cohort.outputs import check_table_is_ours
from ..cohort.records import Survey
from ..cohort.studies import Offer, SeriesUnclear
from ..cohort.summary import describe_cohort, describe_series
from ..cohort.tables import FILE_COLUMNS, LABEL_COLUMNS, SERIES_COLUMNS, file_rows, label_rows, series_rows
from ..config.layering import Config
from ..errors import InputError
from ..files import write_csv
from ..hardware import find_hardware
from ..io.names import printable
from ..planning import Plan, make_plan
from ..tables import text_table
from .contact_sheet import ContactSheet
from .reading import survey_cases

_TABLES = {"files.csv": (FILE_COLUMNS, file_rows), "labels.csv": (LABEL_COLUMNS, label_rows)}


def check_cohort(config: Config) -> None:
    out = config["output_dir"]
    for name, (columns, _) in _TABLES.items():
        check_table_is_ours(out / name, columns, least=len(columns))
    sheet = ContactSheet()
    try:
        survey = survey_cases(config, sheet.note)
    except SeriesUnclear as error:
        _list_series(error.offers, [], out / "series.csv")
        raise
    used = [case for cases in survey.cohort.groups().values() for case in cases]
    _list_series(survey.cohort.series, used, out / "series.csv")
    print(describe_cohort(survey))
    problems = [*survey.problems, *_show_plan(survey, config)]
    _write_tables(survey, out)
    sheet.draw(survey, out / "contact-sheet.png")
    if problems:
        raise InputError(*problems)
    print("No problems found.")


def _list_series(offers: Sequence[Offer], used: Sequence[Case], file: Path) -> None:
    if rows := series_rows(offers, used):
        check_table_is_ours(file, SERIES_COLUMNS, least=len(SERIES_COLUMNS))
        write_csv(file, rows, SERIES_COLUMNS)
        print(describe_series(rows))
        print(printable(f"{file}: {len(rows)} rows"))


def _show_plan(survey: Survey, config: Config) -> list[str]:
    """Print the plan, if the cohort allows one. Returns the problems of planning."""
    if not any(label.structures for label in survey.labels) or len({r.image.channels for r in survey.training}) > 1:
        return []
    try:
        hardware = find_hardware(config["device"], config["precision"])
        print(describe_plan(make_plan(survey, config, hardware), str(hardware)))
    except InputError as error:
        return list(error.args)
    return []


def describe_plan(plan: Plan, hardware: str) -> str:
    rows = [[name, json.dumps(value, ensure_ascii=False), plan.reasons[name]] for name, value in plan.values.items()]
    return printable(f"Plan for {plan.settings['method']} on {hardware}\n{text_table(rows)}")


def _write_tables(survey: Survey, out: Path) -> None:
    for name, (columns, make_rows) in _TABLES.items():
        rows = make_rows(survey)
        write_csv(out / name, rows, columns)
        odd = sum(bool(row.get("stands_out")) for row in rows)
        print(printable(f"{out / name}: {len(rows)} rows, of which {odd or 'none'} stand out"))
