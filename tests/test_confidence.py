"""What `predict` says about its predictions, and ensembles."""

import csv
import shutil

import numpy as np
import pytest
from helpers import AFFINE, ball, dice, load, predict, save, scan, survey, train, write_folder

import dcpseg
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.inference import scan_grid

VOXEL_ML = 1 * 1.25 * 1.5 / 1000


def table(folder):
    with (folder / "confidence.csv").open(encoding="utf-8", newline="") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def test_volumes_confidence_and_maps_follow_their_definitions(model, cohort, tmp_path):
    files = predict(model, cohort, tmp_path, probabilities=True, uncertainty=True)
    label, row = load(files[0])[0], table(tmp_path)["case7"]
    maps, affines = zip(*(load(tmp_path / f"probability-{value}" / files[0].name) for value in range(3)), strict=True)
    np.testing.assert_allclose(affines[1], AFFINE, atol=1e-4)
    np.testing.assert_allclose(sum(maps), 1, atol=2e-3)
    np.testing.assert_allclose(load(tmp_path / "uncertainty" / files[0].name)[0], 1 - np.max(maps, 0), atol=1e-3)
    for value in (1, 2):
        mask = label == value
        assert int(row[f"class {value} (voxels)"]) == mask.sum()
        assert float(row[f"class {value} (ml)"]) == pytest.approx(mask.sum() * VOXEL_ML, rel=1e-4)
    assert 0.6 < float(row["confidence"]) < 1 and not row["flags"] and "is least sure" in row["reason"]
    assert dcpseg.evaluate(tmp_path, cohort, tmp_path / "scores")["cases"] == 2  # the maps are not taken for labels


def test_a_channel_that_repeats_another_is_pointed_out(tmp_path):
    def two_channels(seed):
        image, label = scan(seed)
        return np.stack([image, image if seed == 5 else -image], -1), label

    data = write_folder(tmp_path / "data", make=two_channels)
    (finding,) = map(str, survey(data).findings)
    assert "case5" in finding and "channel 1 repeats channel 0" in finding
    predict(train(data, tmp_path / "run"), data / "images", tmp_path / "out")
    flagged = [case for case, row in table(tmp_path / "out").items() if "channel 1 repeats channel 0" in row["flags"]]
    assert flagged == ["case5"]


def test_poor_empty_and_unusual_scans_stand_out(model, tmp_path):
    image, label = scan(30)
    noise = np.random.default_rng(0).normal(0, 60, image.shape).astype(np.float32)
    save(tmp_path / "in" / "usual.nii", image)
    save(tmp_path / "in" / "noisy.nii", image + noise)
    save(tmp_path / "in" / "blank.nii", 0 * image)
    save(tmp_path / "in" / "inverted.nii", -image)
    save(tmp_path / "in" / "coarse.nii", image, AFFINE @ np.diag([1, 1, 2.5, 1]))
    save(tmp_path / "in" / "half.nii", np.where(label == 2, 200, image).astype(np.float32))
    predict(model, tmp_path / "in", tmp_path / "out")
    rows = table(tmp_path / "out")
    flags, confidence = ({name: row[column] for name, row in rows.items()} for column in ("flags", "confidence"))
    assert flags["usual"] == "" and "empty" in flags["blank"] and float(confidence["blank"]) == 0
    assert "layout" in flags["inverted"] and "spacing" in flags["coarse"] and "unlike" in flags["noisy"]
    assert float(confidence["usual"]) > max(float(confidence[name]) for name in ("noisy", "half"))


def test_the_table_keeps_earlier_scans_and_a_users_edits(model, tmp_path):
    for name in ("=a", "b", "=a"):
        predict(model, save(tmp_path / f"{name}.nii", scan(0)[0]), tmp_path / "out")
    assert list(table(tmp_path / "out")) == ["'=a", "b"]
    (tmp_path / "out" / "confidence.csv").write_text("my notes")
    with pytest.raises(InputError, match=r"confidence\.csv: already exists"):
        predict(model, save(tmp_path / "c.nii", scan(0)[0]), tmp_path / "out")
    assert (tmp_path / "out" / "confidence.csv").read_text() == "my notes" and (tmp_path / "out" / "c.nii").exists()


def test_an_ensemble_of_unlike_plans_is_the_mean_of_its_models(model, cohort, tmp_path, monkeypatch):
    other = train(
        cohort, tmp_path / "other", spatial_dims=2, spacing=[2, 2, 1.5], patch_size=[8, 8], crop_to_nonzero=True
    )
    image = scan(30)[0]
    image[:3] = image[:, :2] = image[:, -5:] = 0
    file = save(tmp_path / "a.nii", image)

    def maps(models, name):
        predict(models, file, tmp_path / name, probabilities=True, keep_largest=False)
        return np.array([load(tmp_path / name / f"probability-{value}" / "a.nii")[0] for value in range(3)])

    first, second = maps(model, "first"), maps(other, "second")
    assert (second[0][image == 0] == 1).all() and np.abs(first - second).max() > 0.5
    monkeypatch.setattr(scan_grid, "CHUNK_VALUES", 3 * 16 * 12 * 3)
    both = maps([model, other], "both")
    np.testing.assert_allclose(both, (first + second) / 2, atol=2e-3)
    assert (load(tmp_path / "both" / "a.nii")[0] == both.argmax(0)).mean() > 0.999


def test_the_command_takes_several_models(model, cohort, tmp_path, command):
    twin = shutil.copytree(model, tmp_path / "a,b")
    command("predict", model, twin, cohort, "--out", tmp_path / "out")
    assert dice(load(tmp_path / "out" / "case7.nii.gz")[0] == 1, scan(7)[1] == 1) > 0.85
    with pytest.raises(SystemExit, match="has no models/model"):
        command("predict", model, tmp_path, cohort, "--out", tmp_path / "out")
    command("predict", f"{model},{model}", cohort, tmp_path / "again")
    again, first = table(tmp_path / "again"), table(tmp_path / "out")
    assert all(" + run (" in row.pop("model") for row in again.values())
    assert all(" + a,b (" in row.pop("model") for row in first.values())
    assert again == first
    for arguments in ([model, "--out", tmp_path / "out"], [model, twin, cohort.parent], [model, cohort, "--out"]):
        with pytest.raises(SystemExit, match="expected dcpseg predict"):
            command("predict", *arguments)


def test_models_of_other_classes_make_no_ensemble(model, cohort, tmp_path):
    data = write_folder(tmp_path / "data", make=lambda seed: (scan(seed)[0], 7 * np.uint8(ball((16, 20, 12), 6, 3))))
    with pytest.raises(InputError, match=r"label values \(\[1, 2\] and \[7\]\)"):
        predict([model, train(data, tmp_path / "other")], cohort, tmp_path / "out")
