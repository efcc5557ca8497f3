"""What the report gives a paper: volume agreement, a methods paragraph, and the gain of a second round."""

import json
import shutil

import pytest
from helpers import train, write_folder
from test_report import Page

import dcpseg
from dcpseg.scripts.files import read_csv, write_csv
from dcpseg.scripts.scoring.agreement import Agreement

# Peak expiratory flow by two meters, from Bland and Altman, The Lancet, 1986. They give -2.1 and an SD of 38.8.
WRIGHT = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
MINI = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]


def test_agreement_is_bland_and_altmans():
    rows = [{"predicted_ml": a, "reference_ml": b} for a, b in zip(WRIGHT, MINI, strict=True)]
    agreement = Agreement.of(rows, "ml")
    assert agreement.bias == pytest.approx(-2.1, abs=0.05)
    assert agreement.limits == pytest.approx((-2.1 - 1.96 * 38.8, -2.1 + 1.96 * 38.8), abs=0.1)
    assert agreement.bias_interval == pytest.approx((-22.0, 17.8), abs=0.1)
    assert Agreement.of(rows[:2], "ml").limits is None


def test_the_report_gives_each_classs_agreement_and_a_methods_paragraph(stored):
    table = stored / "test" / "metrics.csv"
    first = read_csv(table)[0]
    rows = [first | {"case": f"case{n}", "predicted_ml": 10 + n, "reference_ml": 10} for n in (1, 2, 3)]
    write_csv(table, rows, list(first))
    text = Page(dcpseg.report(stored)).text
    assert "class 1 3 10.000 2.000 -0.484 to 4.484 0.040 to 3.960" in text and "Bland-Altman plot of class 1" in text
    assert "a 3D V-Net" in text and "on 3 labelled scans and 4 unlabelled scans: for 24 steps on the labels" in text
    assert "Training took 120 steps" in text and "earlier model" not in text


def test_a_second_round_is_compared_only_where_that_is_fair(stored, cohort, tmp_path):
    run = train(cohort, tmp_path / "second", init=stored, iterations=2, pretrain_iterations=1, report=True)
    page = Page(run / "report.html")
    now = json.loads((run / "test" / "summary.json").read_text())["mean"]["dice"]
    assert f"On the 2 test scans of both rounds, the mean Dice went from 1.000 to {now:.3f}" in page.text
    assert "started from the weights of an earlier model" in page.text
    folded = (run / "report.html").read_text(encoding="utf-8").partition('<details id="inner">')[2]
    assert "A training batch" in folded.partition("</details>")[0]
    shutil.rmtree(stored)
    assert "The two rounds are not compared" in Page(dcpseg.report(run)).text


def test_with_one_label_the_advice_can_be_followed(stored, tmp_path):
    data = write_folder(tmp_path / "data", 1, 1)
    text = Page(train(data, tmp_path / "run", init=stored, iterations=2, report=True) / "report.html").text
    assert "needs the labels of two people" in text and "--folds" not in text and "dcpseg compare" not in text
