"""Labels that draw only some of the classes."""

import json

import numpy as np
import pytest
import torch
from cohorts import audit, score
from helpers import AFFINE, components, save, scan, scheme, train, write_folder

from dcpseg.scripts.files import read_csv, read_json
from dcpseg.scripts.labels.scheme import UNDRAWN
from dcpseg.scripts.method.batch import REAL, labeled_batch, marginalised

COARSE = AFFINE @ np.diag([2, 2, 2, 1])  # the blobs then have some millilitres


def without_class_2(seed):
    image, label = scan(seed)
    return image, label % 2 if seed % 2 else label


def undrawn(survey):
    assert not survey.problems
    return [record.undrawn_classes for record in survey.records["labeled"]]


def write_list(root, drawn, test=()):
    cases = [{"image": f"images/case{i}.nii.gz", "label": f"labels/case{i}.nii.gz"} for i in range(4)]
    cases = [case | ({"drawn": drawn[i]} if i in drawn else {}) for i, case in enumerate(cases)]
    training = [case for i, case in enumerate(cases) if i not in test]
    content = {"labels": {"1": "bright", "2": "dark"}, "training": training, "validation": [cases[i] for i in test]}
    (root / "list.json").write_text(json.dumps(content))
    return root / "list.json"


def test_a_missing_organ_is_asked_about_and_each_answer_settles_it(tmp_path):
    data = write_folder(tmp_path, 4, 0, make=without_class_2, affine=COARSE)
    (question,) = audit(data).problems
    assert "class 2 is large" in question and "case1.nii.gz and 1 more" in question and "--missing_classes" in question
    assert undrawn(audit(data, missing_classes="absent")) == [()] * 4
    assert undrawn(audit(data, missing_classes="undrawn")) == [(), (2,), (), (2,)]
    assert undrawn(audit(data, missing_classes="undrawn", accept=["case3"])) == [(), (2,), (), ()]
    assert undrawn(audit(write_list(data, {1: ["Bright"], 3: [1, 2]}))) == [(), (2,), (), ()]
    assert "'brigt', which names no class" in audit(write_list(data, {1: ["brigt"], 3: [1]})).problems[0]


def test_an_empty_label_is_a_negative_case_only_if_plausible_or_stated(tmp_path):
    def one_empty(seed):
        return scan(seed)[0], scan(seed)[1] % 2 * np.uint8(seed != 2)

    assert undrawn(audit(write_folder(tmp_path / "lesions", make=one_empty))) == [()] * 3
    organs = write_folder(tmp_path / "organs", make=one_empty, affine=COARSE)
    assert "absent there, or not drawn" in audit(organs).problems[0]
    assert "draws none of the classes" in audit(organs, missing_classes="undrawn").problems[0]
    assert undrawn(audit(organs, accept=["case2"])) == [()] * 3


def test_the_loss_is_the_marginal_one_after_pasting(tmp_path):
    data = write_folder(tmp_path / "data", 2, 0, make=without_class_2)
    parts = components(
        data, tmp_path / "run", missing_classes="undrawn", batch_size=2, foreground_share=0, paste_share=1
    )
    rng = np.random.default_rng(0)
    draw = parts["labeled_stream"](rng)
    draw.image[:] = torch.tensor(draw.crops.indices).view(-1, 1, 1, 1, 1)  # each voxel now tells its scan
    pasted = parts["pretrain_mixer"](labeled_batch(draw), rng)
    logits = torch.randn(2, 3, *pasted.label.shape[2:])
    judged, batch = marginalised(logits, pasted, draw)
    p = logits.softmax(1)
    is_open = (pasted.image == 1) & (pasted.label == 0)
    expected = torch.where(is_open, p[:, :1] + p[:, 2:], p.gather(1, pasted.label.long()))
    assert is_open.flatten(1).any(1).all() and (batch.source == REAL).all()
    torch.testing.assert_close(judged.softmax(1).gather(1, batch.label.long()), expected)


@pytest.mark.parametrize(("missing", "teaching"), [("undrawn", {0, 2}), ("absent", {0, 1, 2, 3})])
def test_crops_that_are_aimed_at_a_class_come_from_labels_that_show_it_or_rule_it_out(tmp_path, missing, teaching):
    data = write_folder(tmp_path / "data", 4, 0, make=without_class_2)
    sampler = components(data, tmp_path / "run", missing_classes=missing, batch_size=2)["labeled_stream::sampler"]
    rng = np.random.default_rng(0)
    scans = {0: set(), 1: set(), 2: set()}
    for _ in range(60):
        crops = sampler(rng)
        scans[crops.site.index].update(crops.indices)
    assert scans == {0: {0, 1, 2, 3}, 1: {0, 1, 2, 3}, 2: teaching}


def test_a_guess_stays_only_where_the_label_allows_it():
    label = np.array([0, 0, 1, UNDRAWN], np.uint8)
    guess = np.array([1, 2, 2, 1], np.uint8)
    assert scheme(3).overlay(guess, label, [2]).tolist() == [0, 2, 1, 1]
    assert scheme(3).overlay(guess, label).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("stated", [False, True])
def test_a_class_that_is_not_drawn_is_not_scored(tmp_path, stated):
    data = write_folder(tmp_path / "data", 4, 0, make=without_class_2)
    for seed in (0, 1):
        save(tmp_path / "guess" / f"case{seed}.nii.gz", scan(seed)[1])
    assert score(tmp_path / "guess", data / "labels")["mean"]["dice"] == 0.75
    if stated:
        summary = score(tmp_path / "guess", write_list(data, {1: ["bright"]}))
    else:
        summary = score(tmp_path / "guess", data / "labels", missing_classes="undrawn")
    assert (summary["mean"]["dice"], summary["partly_drawn"]) == (1, ["case1"])
    assert read_csv(tmp_path / ".scores" / "metrics.csv")[3]["status"] == "not drawn"


def test_a_run_with_only_partial_labels_self_trains_and_reports(tmp_path):
    data = write_folder(tmp_path / "data", 4, 0, make=without_class_2)
    marked = without_class_2(3)[1]
    marked[:5] = 9
    save(data / "labels" / "case3.nii.gz", marked)
    cases = write_list(data, {1: ["bright"], 3: ["bright"]}, test=[3])
    run = train(cases, tmp_path / "run", ignore=9, validations=1, report=True)
    assert read_json(run / "run.json")["pretrain_iterations"] < 5
    assert "counting only the voxels that are drawn" in (run / "report.html").read_text()
    assert undrawn(audit(run / "datalist.json")) == [(), (2,), ()]
