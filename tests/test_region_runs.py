"""Overlapping classes through a whole run: planned, trained, predicted, measured and exported."""

import shutil

import numpy as np
import pytest
import torch
from cohorts import save_layers
from helpers import SHAPE, ball, components, dice, load, plan, predict, save, train, weights

import dcpseg
from dcpseg.scripts.config.layering import read_yaml
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv, read_json, write_json
from dcpseg.scripts.labels.scheme import LabelScheme
from dcpseg.scripts.method.batch import labeled_batch, marginalised
from dcpseg.scripts.model.classes import matching_channels

REGIONS = {"liver": [1, 3], "tumour": [2, 3]}


def masks(seed):
    """A tumour that grows out of its organ."""
    centre = np.array([8, 8, 6]) + np.random.default_rng(seed).uniform(-1, 1, 3)
    return {"liver": ball(SHAPE, centre, 4.8), "tumour": ball(SHAPE, np.add(centre, (0, 4, 0)), 4)}


def write_scan(file, seed):
    liver, tumour = masks(seed).values()
    save(file, np.float32(100 + 100 * liver + 200 * tumour + np.random.default_rng(seed).normal(0, 20, SHAPE)))


def write_data(root, seeds=range(6)):
    for place, seed in enumerate(seeds):
        folder = root / "test" if place == 5 else root
        write_scan(folder / "images" / f"patient{seed}.nii.gz", seed)
        if place not in (3, 4):
            save_layers(folder / "labels" / f"patient{seed}.seg.nrrd", masks(seed))
    return root


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("regions")
    small = {"strides": [[2, 2, 2]], "network_def::depths": [1], "learning_rate": 0.02}
    return train(write_data(root / "data"), root / "run", iterations=80, report=True, **small)


def test_the_plan_has_a_value_for_the_overlap_and_no_rule_that_cuts_holes(run):
    planned = plan(run.parent / "data")
    assert (planned["classes"], planned["regions"]) == ({"liver": 1, "tumour": 2}, REGIONS)
    assert set(planned["one_piece"]) <= {0} and not planned["sure_pieces"]


def test_scores_volumes_and_probabilities_are_those_of_whole_regions(run, tmp_path):
    (file,) = predict(run, run.parent / "data" / "test" / "images", tmp_path, probabilities=True)
    (row,) = read_csv(tmp_path / "confidence.csv")
    for number, entry in read_json(run / "test" / "summary.json")["classes"].items():
        found = np.isin(load(file)[0], REGIONS[entry["name"]])
        assert entry["dice"] == pytest.approx(dice(found, masks(5)[entry["name"]])) and entry["dice"] > 0.8
        assert int(row[f"{entry['name']} (voxels)"]) == found.sum()
        assert dice(load(tmp_path / f"probability-{number}" / file.name)[0] > 0.5, found) > 0.9


@pytest.mark.parametrize("with_model", [True, False])
def test_measure_counts_the_overlap_in_both_classes(run, tmp_path, with_model):
    rows = read_csv(dcpseg.measure(run.parent / "data", tmp_path, run if with_model else None))
    assert len(rows) == (12 if with_model else 8)
    for row in rows:
        expected = masks(int(row["case"][-1]))[row["class"]]
        if row["source"] == "prediction":
            expected = np.isin(load(tmp_path / row["mask"])[0], REGIONS[row["class"]])
        assert int(row["voxels"]) == expected.sum()


def test_a_bundle_keeps_its_regions_and_knows_its_subjects(run, tmp_path):
    bundle = dcpseg.export(run, tmp_path / "bundle")
    outputs = read_json(bundle / "configs" / "metadata.json")["network_data_format"]["outputs"]["pred"]
    assert (outputs["num_channels"], outputs["channel_def"]["3"]) == (4, "liver and tumour")
    data = write_data(tmp_path / "data", range(10, 16))
    again = train(data, tmp_path / "again", init=bundle, iterations=1, learning_rate=1e-9)
    torch.testing.assert_close(weights(again)["head.weight"], weights(run)["head.weight"])
    write_scan(data / "test" / "images" / "patient1_visit2.nii.gz", 20)
    with pytest.raises(InputError, match="was trained on its subject 'patient1'"):
        train(data, tmp_path / "leaky", init=bundle)


def test_drafts_hold_the_regions_in_layers_and_are_no_labels(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    data = shutil.copytree(run.parent / "data", tmp_path / "data")
    rows = read_csv(dcpseg.suggest(copy, data, slices=6))
    shutil.copy(rows[0]["draft"], data / "labels")
    assert b"Segment1_Layer:=1" in (copy / "drafts" / f"{rows[0]['case']}.seg.nrrd").read_bytes()
    assert len(read_csv(dcpseg.suggest(copy, data, drafts=0))) == 2


def test_a_label_without_the_tumour_teaches_only_the_liver(tmp_path):
    data = write_data(tmp_path / "data", range(2))
    save_layers(data / "labels" / "patient1.seg.nrrd", {"liver": masks(1)["liver"], "tumour": np.zeros(SHAPE)})
    parts = components(data, tmp_path / "run", missing_classes="undrawn", batch_size=2, foreground_share=0)
    draw = parts["labeled_stream"](np.random.default_rng(0))
    logits = torch.randn(2, 4, *draw.image.shape[2:])
    judged, batch = marginalised(logits, labeled_batch(draw), draw)
    unfinished = list(draw.crops.indices).index(1)
    p = logits.softmax(1)[unfinished]
    expected = torch.where(batch.label[unfinished, 0] == 1, p[1] + p[3], p[0] + p[2])
    torch.testing.assert_close(judged.softmax(1).gather(1, batch.label.long())[unfinished, 0], expected)


def test_a_new_model_takes_each_combinations_channel_from_an_earlier_one():
    earlier = LabelScheme({"liver": 1, "tumour": 2}, regions=REGIONS)
    nested = LabelScheme({"Tumour": 1, "liver": 2, "cyst": 5}, regions={"Tumour": [1], "liver": [1, 2, 5], "cyst": [5]})
    assert matching_channels(nested, earlier) == [0, 3, 1, None]
    assert matching_channels(LabelScheme({"tumour": 1}), earlier) == [0, 2]


def test_nnunets_regions_train_with_ignored_voxels_and_an_undrawn_core(tmp_path):
    cases = []
    for seed in range(4):
        liver, tumour = masks(seed).values()
        label = np.uint8(liver) + (liver & tumour & (seed != 1))
        label[:3] = 3
        write_scan(tmp_path / f"{seed}.nii", seed)
        cases.append({"image": f"{seed}.nii", "label": save(tmp_path / f"{seed}_seg.nii", label).name})
    cases[1]["drawn"] = ["organ"]
    labels = {"background": 0, "organ": [1, 2], "core": 2, "ignore": 3}
    write_json(tmp_path / "list.json", {"labels": labels, "training": cases[:3], "validation": cases[3:]})
    run = train(tmp_path / "list.json", tmp_path / "run", validations=1)
    assert read_yaml(run / "configs" / "plan.yaml")["regions"] == {"organ": [1, 2], "core": [2]}
    assert read_json(run / "run.json")["pretrain_iterations"] < 5
    drawn = [int(row["reference_voxels"]) for row in read_csv(run / "validation" / "metrics.csv")]
    assert drawn == [liver[3:].sum(), (liver & tumour)[3:].sum()]


def test_suggest_needs_no_model_for_the_first_slices(run, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("suggest", run.parent / "data", "--slices", 6)
    command("suggest", "first", "--data", run.parent / "data", "--slices", 6)
    rows = read_csv(tmp_path / "first" / "suggestions.csv")
    assert {row["case"][-1] for row in rows} == {"3", "4"}
    assert rows == read_csv(tmp_path / "dcpseg-suggestions" / "suggestions.csv")
