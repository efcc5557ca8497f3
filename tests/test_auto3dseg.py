import json

import numpy as np
import pytest
from helpers import QUICK, load, predict
from monai.apps.auto3dseg import AutoRunner, import_bundle_algo_history

ALGORITHMS = {"dcpseg": {"_target_": "dcpseg.scripts.sharing.auto3dseg.DCPAlgo"}}


def test_autorunner_generates_trains_scores_and_ensembles_two_folds(shared_data, tmp_path):
    root, work = shared_data / "hippocampus", tmp_path / "work"
    source = json.loads((root / "labeled_4.json").read_text())
    training = [entry | {"fold": index % 2} for index, entry in enumerate(source["training"])]
    unlabeled, testing = source["unlabeled"][:4], [{"image": entry["image"]} for entry in source["test"][:2]]
    training[0]["subject"] = unlabeled[0]["subject"] = "one person"
    (tmp_path / "list.json").write_text(json.dumps({"training": training, "unlabeled": unlabeled, "testing": testing}))
    task = {"modality": "MRI", "datalist": str(tmp_path / "list.json"), "dataroot": str(root)}
    runner = AutoRunner(str(work), task, ALGORITHMS)
    runner.set_analyze_params({"device": "cpu", "worker": 0})
    settings = {"iterations": 80, "patch_size": [24, 32, 24], "window_stride": [12, 16, 12], "learning_rate": 0.01}
    runner.set_training_params(QUICK | settings | {"num_epochs": 2})
    runner.run()

    runs = [work / f"dcpseg_{fold}" / "run" for fold in (0, 1)]
    for fold, (run, entry) in enumerate(zip(runs, import_bundle_algo_history(str(work)), strict=True)):
        cases = json.loads((run / "run.json").read_text())["cases"]
        assert [len(cases[use]) for use in ("labeled", "unlabeled", "test")] == [2, 3 + fold, 2]
        assert all(name in case["image"] for (name, _), case in zip(cases["test"], training[fold::2], strict=True))
        assert 0.4 < entry["best_metric"] == json.loads((run / "test" / "summary.json").read_text())["mean"]["dice"]
    outputs = sorted(work.glob("ensemble_output/**/*.nii.gz"))
    found, affine = load(outputs[0])
    maps, kept = [], True
    for run in runs:
        out = tmp_path / run.parent.name
        (file,) = predict(run, root / min(entry["image"] for entry in testing), out, probabilities=True)
        label, its_affine = load(file)
        maps.append(np.stack([load(out / f"probability-{value}" / file.name)[0] for value in range(3)]))
        kept &= label == maps[-1].argmax(0)  # elsewhere, the fold has dropped a stray piece
    assert len(outputs) == 2 and affine == pytest.approx(its_affine)
    np.testing.assert_array_equal(found[kept], np.mean(maps, 0).argmax(0)[kept])
    assert all((found != fold.argmax(0))[kept].any() for fold in maps)
