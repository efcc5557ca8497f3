"""Confidence: agreement between looks, sizes beside the labels', and the figures by which it is judged."""

import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import REPOSITORY, ball, dice, save, scan, scheme
from scipy import ndimage

import dcpseg
from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.inference import model as stitching
from dcpseg.scripts.inference import second_looks
from dcpseg.scripts.inference.confidence import assess
from dcpseg.scripts.jobs.predict import load_segmenter
from dcpseg.scripts.labels.scheme import LabelScheme
from dcpseg.scripts.model.sizes import size_likeness, spreads, usual_spreads


def test_a_turn_is_scipys():
    plane = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(20, 31)), 2).astype(np.float32)
    ours = second_looks.turned(torch.from_numpy(plane)[None, None], 20)[0, 0]
    np.testing.assert_allclose(ours, ndimage.rotate(plane, 20, reshape=False, order=1, mode="nearest"), atol=1e-5)


def test_spreads_are_standard_deviations_also_of_nested_classes():
    indices = np.uint8(ball((16, 20, 12), (6, 9, 5), 5))
    indices[5:9, 8:10, 5] = 2
    nested = LabelScheme({"whole": 1, "core": 2}, regions={"whole": [1, 2], "core": [2]})
    for labels, masks in ((scheme(4), [indices == 1, indices == 2]), (nested, [indices > 0, indices == 2])):
        expected = [np.sqrt(np.argwhere(mask).var(0) + 1 / 12) for mask in masks]
        np.testing.assert_allclose(list(dict(spreads(indices, labels)).values()), expected)
    box = np.ones((6, 12, 3), np.uint8)
    usual = usual_spreads([box, box, box[:1], 0 * box], scheme())
    assert usual == {"1": pytest.approx(np.array(box.shape) / 12**0.5, abs=0.01)}


def test_size_likeness_is_the_cube_root_of_the_dice_of_boxes():
    usual, found = np.zeros((2, 20, 20, 20), bool)
    usual[6:14, 6:14, 6:14] = found[2:18, 8:12, 4:16] = True
    assert size_likeness(np.array([2, 0.5, 1.5])) ** 3 == pytest.approx(dice(usual, found))


def test_agreement_is_the_dice_with_a_second_look_in_any_number_of_slabs(stored, tmp_path, monkeypatch):
    segmenter = load_segmenter({"bundle_root": stored})
    result = segmenter(Case((save(tmp_path / "a.nii", scan(7)[0]),)))
    moved = np.roll(result.indices, 2, 0)

    def agreement(found):
        return second_looks.agreement(segmenter.models, segmenter.postprocessor, result.prepared.image, found)

    whole = agreement(result.indices)
    assert (whole > 0.7).all() and (agreement(moved) < whole - 0.1).all() and not agreement(0 * moved).any()
    monkeypatch.setattr(second_looks, "LOOKS", [second_looks.Look(0, 1)])
    monkeypatch.setattr(second_looks, "CONTEXT", 9)
    expected = [dice(moved == index, result.indices == index) for index in (1, 2)]
    assert agreement(moved) == pytest.approx(expected, abs=0.03)
    monkeypatch.setattr(stitching, "SLAB_VALUES", 1000)
    assert agreement(moved) == pytest.approx(expected, abs=0.03)


def test_an_unusual_size_lowers_confidence_and_is_named_on_the_review_page(stored, tmp_path):
    case = Case((save(tmp_path / "data" / "a.nii", scan(7)[0]),))
    segmenter = load_segmenter({"bundle_root": stored})
    result = segmenter(case)
    older = assess(segmenter, result)  # of a model that does not know its labels' sizes
    usual = usual_spreads([result.indices], segmenter.labels)
    segmenter.models[0].profile = replace(segmenter.profile, spreads=usual)
    assert assess(segmenter, result).confidence == pytest.approx(older.confidence, abs=0.005)
    usual["2"][2] /= 3
    segmenter.profile.write(stored / "models" / "cohort.json")
    row = read_csv(dcpseg.measure(tmp_path / "data", tmp_path / "study", model=stored))[0]
    page = (tmp_path / "study" / "review.html").read_text(encoding="utf-8")
    assert float(row["confidence"]) < older.confidence - 0.05 and "times as long" not in older.reason
    assert "class 2 is least sure" in page and "3.0 times as long from foot to head" in page


def test_training_keeps_the_labels_sizes(model):
    sizes = [[np.sqrt(np.argwhere(scan(seed)[1] == value).var(0) + 1 / 12) for seed in range(3)] for value in (1, 2)]
    kept = json.loads((model / "models" / "cohort.json").read_text())["spreads"]
    np.testing.assert_allclose([kept["1"], kept["2"]], np.median(sizes, 1), atol=0.01)


def test_the_benchmarks_figures(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    figures = runpy.run_module("benchmarks.failures")["failure_figures"]
    scores = np.array([0.1, 0.2, 0.3, 0.75, 0.8, 0.81, 0.82, 0.83, 0.84, 0.85])
    none = np.zeros(10, bool)
    assert figures(scores, scores > 0.84, scores) == pytest.approx((1, 3, 1, 2))
    assert figures(scores, none, scores) == pytest.approx((1, 3, 2, 2))
    assert figures(-scores, none, scores) == pytest.approx((-1, 3, 0, 2))
