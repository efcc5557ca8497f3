"""Cross-validation, subjects, and choosing the model on a validation list."""

import json
from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import QUICK, interrupt, load, same, save, scan, survey, train, weights, write_folder
from hypothesis import given
from hypothesis import strategies as st
from medpy.metric import dc

from dcpseg.scripts.cohort.folds import make_folds
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.training.validation import Validator


def datalist(cohort, path, **sections):
    """Each section lists case numbers, or (number, subject)."""

    def entry(item, section):
        number, subject = item if isinstance(item, tuple) else (item, None)
        roles = ["image"] if section == "unlabeled" else ["image", "label"]
        return {role: str(cohort.parent / f"{role}s" / f"case{number}.nii.gz") for role in roles} | {"subject": subject}

    path.write_text(json.dumps({name: [entry(item, name) for item in items] for name, items in sections.items()}))
    return path


def names(records):
    return {record.case.name for record in records}


@given(st.lists(st.integers(0, 4), min_size=9, max_size=9), st.integers(2, 5))
def test_every_label_is_held_out_once_and_no_subject_is_split(cohort, tmp_path_factory, people, count):
    cases = list(enumerate(people))
    found = survey(
        datalist(cohort, tmp_path_factory.mktemp("list") / "d.json", training=cases[:6], unlabeled=cases[6:])
    )
    if len(set(people[:6])) < count:
        with pytest.raises(InputError, match="subjects"):
            make_folds(found, count)
        return
    folds = make_folds(found, count)
    assert sorted(name for fold in folds for name in names(fold.records["test"])) == [f"case{i}" for i in range(6)]
    for fold in folds:
        out = {record.case.subject for record in fold.records["test"]}
        assert out and names(fold.training) == {f"case{i}" for i, person in cases if str(person) not in out}


def test_copies_of_a_scan_and_names_of_one_patient_stay_together(tmp_path):
    for name, seed in {"patient01_a": 0, "patient02_a": 1, "patient01_b": 2, "x": 1}.items():
        for role, array in zip(("images", "labels"), scan(seed), strict=True):
            save(tmp_path / role / f"{name}.nii", array)
    held_out = [names(fold.records["test"]) for fold in make_folds(survey(tmp_path), 2)]
    assert held_out == [{"patient01_a", "patient01_b"}, {"patient02_a", "x"}]


def test_a_subject_in_training_and_in_test_is_refused(cohort, tmp_path):
    data = datalist(cohort, tmp_path / "d.json", training=[0, 1], unlabeled=[(2, "P")], test=[(3, "P"), 4])
    (problem,) = survey(data).problems
    assert "case3" in problem and "subject 'P'" in problem


def test_folds_can_be_added_to_a_finished_run_and_score_each_label_by_a_model_without_it(tmp_path):
    data = write_folder(tmp_path / "data")
    run = train(data, tmp_path / "run", iterations=30)
    before = weights(run)
    with pytest.raises(InputError, match="Use 2 to 3"):
        train(data, run, iterations=30, folds=4)
    assert same(weights(train(data, run, iterations=30, folds=2)), before)
    rows = read_csv(run / "cross-validation" / "metrics.csv")
    assert len(rows) == 6
    for row in rows:
        (file,) = run.glob(f"folds/*/test/predictions/{row['case']}.nii.gz")
        trained_on = json.loads((file.parents[2] / "datalist.json").read_text())
        assert row["case"] not in str(trained_on["training"] + trained_on["unlabeled"])
        masks = load(file)[0] == int(row["class"]), scan(int(row["case"][-1]))[1] == int(row["class"])
        assert float(row["dice"]) == pytest.approx(dc(*masks))


def test_compare_cross_validates_when_nothing_is_held_out(tmp_path, command):
    flags = [f"--{name}={value}" for name, value in QUICK.items()]
    command("compare", write_folder(tmp_path / "data", 2), "--out", tmp_path / "out", "--iterations", 5, *flags)
    rows = read_csv(tmp_path / "out" / "table.csv")
    assert [row["method"] for row in rows] == ["supervised", "dcp"]
    for row in rows:
        summary = tmp_path / "out" / row["method"] / "seed-0" / "cross-validation" / "summary.json"
        assert float(row["dice"]) == json.loads(summary.read_text())["mean"]["dice"]
    assert "Did the unlabelled scans help? These cases cannot tell" in (tmp_path / "out" / "table.md").read_text()


@pytest.fixture
def validated(cohort, tmp_path):
    return datalist(cohort, tmp_path / "d.json", training=[0, 1], unlabeled=[2, 3], validation=[4, 5])


def test_the_best_weights_are_the_model_and_the_last_are_kept_even_across_a_kill(validated, tmp_path, monkeypatch):
    scores, seen = {5: 0.1, 8: 0.9, 10: 0.5}, {}

    def score(self, trainer):
        seen[trainer.schedule.iteration] = deepcopy(trainer.network.state_dict())
        return scores[trainer.schedule.iteration]

    monkeypatch.setattr(Validator, "_score", score)
    interrupt(monkeypatch, 9, validated, tmp_path / "run", iterations=10, validations=2)
    run = train(validated, tmp_path / "run", iterations=10, validations=2)
    last = torch.load(run / "models" / "last.pt")
    assert same(weights(run), seen[8]) and same(last, seen[10]) and not same(last, seen[8])
    assert json.loads((run / "run.json").read_text())["chosen_step"] == 8
    assert same(weights(train(validated, tmp_path / "plain", iterations=10, validations=0)), last)


def test_the_validators_score_is_the_dice_of_the_predictions(validated, tmp_path):
    run = train(validated, tmp_path / "run", iterations=40, learning_rate=0.01)
    best = torch.load(run / "checkpoint.pt")["validator"]["dice"]
    expected = [
        dc(load(run / "validation" / "predictions" / f"case{i}.nii.gz")[0] == value, scan(i)[1] == value)
        for i in (4, 5)
        for value in (1, 2)
    ]
    assert 0.3 < best == pytest.approx(np.mean(expected), abs=0.02)
