"""What a run's scores, report, card and bundle say of classes, subjects, drafts and removed pieces."""

import json
import shutil
import zipfile

import numpy as np
import pytest
import torch
from cohorts import save_segments
from helpers import AFFINE, STORED, edit_yaml, load, predict, save, scan, train, weights, write_folder
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor
from test_report import Page

import dcpseg
from dcpseg.scripts.config.components import Components
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.labels.scheme import LabelScheme
from dcpseg.scripts.model.classes import matching_channels
from dcpseg.scripts.model.run import RunFolder, model_config
from dcpseg.scripts.report.card import make_card, make_metadata
from dcpseg.scripts.sharing.auto3dseg import DCPAlgo

FROZEN = {"iterations": 1, "learning_rate": 1e-9, "method": "supervised"}


def name_classes(run, classes):
    for name in ("inference", "train", "plan"):
        edit_yaml(run / "configs" / f"{name}.yaml", classes=classes)


def rescored(run, data):
    shutil.rmtree(run / "test")
    return train(data, run, **STORED)


def card_of(run):
    config = model_config({"bundle_root": run})
    metadata = make_metadata(RunFolder(run), config)
    return make_card(RunFolder(run), config, metadata, onnx=False), metadata["eval_metrics"]


def test_removed_millilitres_are_in_the_table_the_summary_and_the_report(stored, cohort, tmp_path, capsys):
    image = save(tmp_path / "two.nii", np.concatenate([scan(20)[0], scan(21)[0]]))
    whole = load(predict(stored, image, tmp_path / "whole", keep_largest=False)[0])[0]
    assert "were removed" not in capsys.readouterr().out
    out = stored / "test" / "predictions"
    shutil.rmtree(out)
    kept = load(predict(stored, image, out)[0])[0]
    (row,) = read_csv(out / "confidence.csv")
    ml = ((whole == 1).sum() - (kept == 1).sum()) * 1.25 * 1.5 / 1000
    assert ml > 0.1 and float(row["class 1 removed (ml)"]) == pytest.approx(ml, rel=1e-4)
    assert f"{ml:.3g} ml of class 1 removed" in row["flags"] and row["model"].startswith("stored (")
    sentence = f"removed in 1 of 1 scans: {ml:.3g} ml in all"
    assert sentence in capsys.readouterr().out and sentence in Page(dcpseg.report(stored)).text


@given(st.permutations(["liver", "spleen", "left kidney", "aorta"]), st.integers(1, 4), st.integers(1, 4))
def test_a_named_class_finds_its_channel_whatever_its_value(order, kept, known):
    earlier = {name: value for value, name in enumerate(["Liver", "Spleen", "Left_Kidney", "Aorta"][:known], 1)}
    ours = {name: value for value, name in enumerate(order[:kept], 1)}
    channels = matching_channels(LabelScheme(ours), LabelScheme(earlier))
    for name, channel in zip(order, channels[1:], strict=False):
        expected = earlier.get(name.title().replace(" ", "_"))
        assert expected is None or channel == expected
    taken = [channel for channel in channels if channel is not None]
    assert len(set(taken)) == len(taken)


@pytest.mark.parametrize(
    ("settings", "rows"), [({}, [0, 2, 1]), ({"classes": {"dark": 1}}, [0, 2])], ids=["exchanged", "subset"]
)
def test_init_carries_each_class_over_by_its_name(stored, tmp_path, settings, rows):
    name_classes(stored, {"bright": 1, "dark": 2})
    data = write_folder(tmp_path / "data", 2, 0, lambda seed: (scan(seed)[0], np.uint8([0, 2, 1])[scan(seed)[1]]))
    (data / "dataset.json").write_text(json.dumps({"labels": {"dark": 1, "bright": 2}}))
    run = train(data, tmp_path / "run", init=stored, **FROZEN, **settings)
    torch.testing.assert_close(weights(run)["head.weight"], weights(stored)["head.weight"][rows])
    with pytest.raises(InputError, match="make no ensemble"):
        predict([stored, run], data / "images", tmp_path / "out")


def test_held_out_labels_are_matched_by_name_and_only_the_chosen_classes_are_scored(stored, tmp_path):
    for seed, use in enumerate(["", "", "validation", "test"], 20):
        image, label = scan(seed)
        save(tmp_path / "data" / use / "images" / f"{seed}.nii", image)
        values = np.uint8([0, 2, 1] if use else [0, 1, 2])
        names = {values[1]: "bright", values[2]: "dark"}
        save_segments(tmp_path / "data" / use / "labels" / f"{seed}.seg.nrrd", values[label], names)
    run = train(tmp_path / "data", tmp_path / "run", init=stored, classes={"bright": 1}, **FROZEN)
    summaries = RunFolder(run).summaries()
    assert summaries.keys() == {"validation", "test"}
    assert all(list(summary["classes"]) == ["1"] and summary["mean"]["dice"] > 0.8 for summary in summaries.values())
    assert torch.load(run / "checkpoint.pt", weights_only=True)["validator"]["dice"] > 0.8


def test_a_run_that_recorded_no_subjects_has_them_in_its_names(stored, tmp_path):
    datalist = stored / "datalist.json"
    datalist.write_text(datalist.read_text().replace("case4", "patient7_visit1"))
    data = write_folder(tmp_path / "data", 2, 0)
    for role, array in zip(("images", "labels"), scan(30), strict=True):
        save(data / "test" / role / "Patient07_visit2.nii", array)
    with pytest.raises(InputError, match="was trained on its subject"):
        train(data, tmp_path / "run", init=stored)


def test_scores_on_scans_cropped_by_their_label_say_so(stored):
    assert "true label" not in card_of(stored)[0]
    edit_yaml(stored / "configs" / "inference.yaml", crop_to_label=[2, 2, 2])
    card, metrics = card_of(stored)
    assert "around its true label" in card and list(metrics) == ["test_mean_dice_cropped_by_label"]
    assert "never saw, cropped by the true label." in Page(dcpseg.report(stored)).text


def test_corrected_drafts_are_scored_apart(stored, cohort, tmp_path):
    datalist = shutil.copytree(cohort.parent, tmp_path / "data") / cohort.name
    content = json.loads(datalist.read_text())
    content["test"][1]["corrected"] = True
    datalist.write_text(json.dumps(content))
    rescored(stored, datalist)
    text = Page(dcpseg.report(stored)).text
    card, metrics = card_of(stored)
    for kind in ("labels drawn from nothing", "corrected drafts"):
        assert f"Scores on 1 test scan that the model never saw, against {kind}" in text and kind in card
    assert "2 test scans" not in text + card and "scores against drafts are too high" in text
    assert list(metrics) == ["test_mean_dice", "test_mean_dice_against_corrected_drafts"]


def test_a_class_named_after_a_patients_file_is_not_exported(stored, tmp_path):
    datalist = stored / "datalist.json"
    datalist.write_text(datalist.read_text().replace("case1", "Okafor_Ngozi"))
    name_classes(stored, {"Okafor_Ngozi-label": 1, "spleen": 2})
    summary = stored / "test" / "summary.json"
    summary.write_text(summary.read_text().replace("class 1", "Okafor_Ngozi-label"))
    bundle = dcpseg.export(stored, tmp_path / "bundle")
    with zipfile.ZipFile(bundle / "models" / "model.ts") as scripted:
        contents = [scripted.read(name) for name in scripted.namelist()]
    contents += [file.read_bytes() for file in bundle.rglob("*") if file.is_file()]
    assert not any(b"Okafor" in content for content in contents)
    assert model_config({"bundle_root": bundle})["classes"] == {"class 1": 1, "spleen": 2}


def from_deploy(run, image):
    """The network's input for a series whose pixel is 1 mm along a row and 1.25 mm along a column."""
    swapped = AFFINE @ np.diag([1.25, 1 / 1.25, 1, 1])
    tensor = MetaTensor(image, torch.tensor(swapped), {"row_pixel_spacing": 1.25, "col_pixel_spacing": 1.0})
    return Components(model_config({"bundle_root": run}))["preprocessing"].transforms[1]({"image": tensor})["image"]


def test_deploys_swapped_pixels_are_put_right_and_its_8_bits_refused(stored):
    image = scan(0)[0]
    found = from_deploy(stored, image)
    np.testing.assert_allclose(found.meta["original_affine"], AFFINE)
    assert found.shape[1:] == image.shape
    edit_yaml(stored / "configs" / "inference.yaml", classes={"a": 1, "b": 256})
    with pytest.raises(InputError, match="MONAI Deploy saves labels in 8 bits"):
        from_deploy(stored, image)


def test_auto3dseg_keeps_a_named_subject_on_one_side_and_refuses_labels_past_8_bits(tmp_path):
    names = ["sub-1_ses-1", "sub-1_ses-2", "sub-2_ses-1"]
    for name in names:
        save(tmp_path / f"{name}_seg.nii", scan(0)[1])
    training = [{"image": f"{n}.nii", "label": f"{n}_seg.nii", "fold": min(i, 1)} for i, n in enumerate(names)]
    (tmp_path / "list.json").write_text(json.dumps({"training": training, "unlabeled": ["sub-1_ses-3.nii", "b.nii"]}))
    (tmp_path / "task.json").write_text(
        json.dumps({"datalist": str(tmp_path / "list.json"), "dataroot": str(tmp_path)})
    )
    algorithm = DCPAlgo(tmp_path)
    algorithm.set_data_source(str(tmp_path / "task.json"))
    algorithm.export_to_disk(str(tmp_path), "fold", fold=0)
    fold = json.loads((tmp_path / "fold" / "datalist.json").read_text())
    subjects = {use: [entry["subject"] for entry in fold[use]] for use in ("training", "unlabeled", "test")}
    assert subjects == {"training": ["sub-2"], "unlabeled": [None], "test": ["sub-1"]}
    save(tmp_path / f"{names[2]}_seg.nii", scan(0)[1].astype(np.uint16) * 150)
    with pytest.raises(InputError, match="cannot give the value 300"):
        algorithm.export_to_disk(str(tmp_path), "fold", fold=0)


def test_evaluate_says_when_it_scores_training_scans(stored, cohort, tmp_path, capsys):
    for scans, name in ((cohort, "held-out"), (cohort.parent / "images", "all")):
        predict(stored, scans, tmp_path / name)
        dcpseg.evaluate(tmp_path / name, cohort, tmp_path / f"{name}-scores")
        assert ("trained on the labels of 3 of these 5 scans" in capsys.readouterr().out) == (name == "all")
