"""The loop of train, suggest, correct, and train again from the earlier model."""

import gzip
import json
import shutil

import h5py
import numpy as np
import pytest
import slicerio
import torch
from helpers import AFFINE, dice, load, same, save, scan, survey, train, weights, write_folder

import dcpseg
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.jobs.suggest import rank


def test_doubt_ranks_scans_but_twins_and_labelled_people_wait():
    looks = np.eye(6)[[0, 0, 1, 2, 3, 4, 4, 5]]  # 1 is a twin of 0, and 5 of the labelled 6
    doubt = np.array([0.9, 0.8, 0.3, 0.5, 0.7, 0.95])
    order = [index for index, _ in rank(doubt, looks, [*"abcdPfg", "P"])]
    assert order[:4] == [0, 3, 2, 4] and sorted(order[4:]) == [1, 5]


def test_the_whole_loop(model, tmp_path, command):
    data, run = write_folder(tmp_path / "data", 3, 4), shutil.copytree(model, tmp_path / "run")
    save(data / "images" / "copy.nii.gz", scan(0)[0] + 1)
    config = run / "configs" / "inference.yaml"
    config.write_text(config.read_text().replace("class 1", "tête: =1").replace("tête: =1", '"tête: =1"'), "utf-8")
    command("suggest", run, "--data", data, "--drafts", 2)
    rows = read_csv(run / "suggestions.csv")
    assert [row["rank"] for row in rows] == list("12345") and rows[-1]["case"] == "copy"
    assert [bool(row["draft"]) for row in rows] == [True, True, False, False, False]
    priorities = [float(row["priority"]) for row in rows]
    assert priorities == sorted(priorities, reverse=True)

    draft, truth = run / "drafts" / f"{rows[0]['case']}.seg.nrrd", scan(int(rows[0]["case"][-1]))[1]
    segmentation = slicerio.read_segmentation(str(draft))
    segments = segmentation["segments"]
    assert [s["labelValue"] for s in segments] == [1, 2] and segments[1]["name"] == "class 2"
    assert segments[0]["color"] != segments[1]["color"] and dice(segmentation["voxels"] == 2, truth == 2) > 0.8
    np.testing.assert_allclose(load(draft)[1], AFFINE, atol=1e-4)

    header, gap, voxels = draft.read_bytes().partition(b"\n\n")
    corrected = gzip.compress(b"\x01" + gzip.decompress(voxels)[1:])
    (data / "labels" / draft.name).write_bytes(header + gap + corrected)
    found = survey(data)
    assert found.records["labeled"][-1].case.corrected and found.labels[-1].names[1] == "tête: =1"
    draft.write_bytes(b"corrected")
    with pytest.raises(InputError, match="already exists"):
        dcpseg.suggest(run, write_folder(tmp_path / "again", 3, 4), drafts=4)
    assert draft.read_bytes() == b"corrected"

    command("train", data, "--out", tmp_path / "next", "--init", run, "--iterations", 2, "--learning_rate", 1e-9)
    after, before = weights(tmp_path / "next"), weights(model)
    for name in (name for name in before if name.endswith("weight")):  # the width of 8 came with them
        torch.testing.assert_close(after[name], before[name])
    assert len(json.loads((tmp_path / "next" / "run.json").read_text())["cases"]["labeled"]) == 4


def test_hdf5_scans_get_a_copy_that_slicer_opens_and_bad_scans_are_named(model, tmp_path):
    run, data = shutil.copytree(model, tmp_path / "run"), write_folder(tmp_path / "data", 1, 0)
    with h5py.File(data / "images" / "a.h5", "w") as file:
        file["image"] = scan(5)[0]
    (data / "images" / "b.nii").write_text("broken")
    with pytest.raises(InputError, match=r"b\.nii"):
        dcpseg.suggest(run, data)
    (image, affine), (label, its_affine) = (load(run / "drafts" / name) for name in ("images/a.nrrd", "a.seg.nrrd"))
    assert np.array_equal(image, scan(5)[0]) and np.array_equal(affine, its_affine)
    assert dice(label == 1, scan(5)[1] == 1) > 0.8


def test_a_model_cannot_be_tested_on_scans_that_any_ancestor_saw(model, cohort, tmp_path):
    def folder(name, seeds, test):
        for place, seed in [*(("", seed) for seed in seeds), ("test", test)]:
            for role, array in zip(("images", "labels"), scan(seed), strict=True):
                save(tmp_path / name / place / role / f"{seed}.nii", array)
        return tmp_path / name

    child = train(folder("a", [20, 21], 22), tmp_path / "child", init=model, folds=2)
    with pytest.raises(InputError, match=r"5\.nii is held out, but the model"):
        train(folder("b", [20, 21], 5), tmp_path / "grandchild", init=child)
    fold = child / "folds" / "1-of-2"
    afresh = train(fold / "datalist.json", tmp_path / "afresh", config_file=fold / "configs" / "plan.yaml")
    assert same(weights(fold), weights(afresh))


def test_a_new_class_gets_a_new_head(model, tmp_path):
    def make(seed):
        image, label = scan(seed)
        label[:2, :2, :2] = 5
        return image, label

    run = train(write_folder(tmp_path / "data", make=make), tmp_path / "run", init=model, learning_rate=1e-9)
    assert len(weights(run)["head.weight"]) == 4
    torch.testing.assert_close(weights(run)["bottom.0.0.weight"], weights(model)["bottom.0.0.weight"])
    with pytest.raises(InputError, match="has no models/model"):
        train(tmp_path / "data", tmp_path / "other", init=tmp_path)


def test_a_subject_that_the_earlier_model_saw_cannot_be_held_out(cohort, tmp_path):
    def datalist(name, training, test=()):
        def case(number, subject):
            files = {role: str(cohort.parent / f"{role}s" / f"case{number}.nii.gz") for role in ("image", "label")}
            return files | {"subject": subject}

        content = {"training": [case(*entry) for entry in training], "test": [case(*entry) for entry in test]}
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    earlier = train(datalist("a.json", [(0, "Ann"), (1, "Bo")]), tmp_path / "a", iterations=1)
    with pytest.raises(InputError, match="was trained on its subject 'Ann'"):
        train(datalist("b.json", [(1, "Bo"), (2, "Cy")], [(7, "Ann")]), tmp_path / "b", init=earlier)
