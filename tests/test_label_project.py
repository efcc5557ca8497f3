"""The MONAI Label app's folder and rounds, which need no server."""

import numpy as np
import pytest
from helpers import QUICK, load, save, save_dicom, scan, write_folder

from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_json
from dcpseg.scripts.label_app import rounds
from dcpseg.scripts.label_app.project import Project
from dcpseg.scripts.label_app.store import ProjectStore

CLASSES = {"$bright": 3, "dark": 7}


def started(data, out, **settings):
    project = Project.asked_for({"dataset_dir": data, "output_dir": out, **settings})
    project.check_folder()
    project.start()
    return Project.open(out)  # as the server does


def test_from_no_label_to_a_first_model(tmp_path):
    data = write_folder(tmp_path / "data", labeled=0, unlabeled=4)
    with pytest.raises(InputError, match="has no label yet"):
        started(data, tmp_path / "out")
    project = started(data, tmp_path / "out", classes=CLASSES, **QUICK, iterations=9)
    rounds.rank(project)
    first, *others = rounds.waiting(project)
    with pytest.raises(InputError):
        rounds.train(project, {})
    assert "label" in rounds.statistics(project)["problem"] and project.model is None
    truth = scan(int(first[-1]))[1]
    ProjectStore(project).save_label(first, str(save(tmp_path / "a.nii.gz", truth)), "final", {})
    assert rounds.waiting(project) == others
    with pytest.raises(InputError, match="iterations"):
        rounds.train(project, {"iterations": "$len('ab')"})
    rounds.train(project, {"iterations": 2})
    assert read_json(project.model / "run.json")["iterations"] == 2 and "problem" not in rounds.statistics(project)
    assert rounds.latest_segmenter(project).classes == CLASSES
    assert np.array_equal(load(project.path / "labels" / f"{first}.nrrd")[0], np.array([0, 3, 7])[truth])


def test_a_folder_is_used_again_only_for_the_same_data_and_classes(tmp_path):
    data = write_folder(tmp_path / "data", labeled=1, unlabeled=1)
    assert started(data, tmp_path / "plain").classes == {"class 1": 1, "class 2": 2}
    started(data, tmp_path / "out", classes={"a": 1, "b": 2})
    assert started(data, tmp_path / "out").classes == {"a": 1, "b": 2}
    for other, out, settings, message in [
        (data, "out", {"classes": {"a": 2, "b": 1}}, "has 'a' as 1"),
        (write_folder(tmp_path / "other"), "out", {}, "holds the labels of"),
        (data, "data/out", {}, "is inside"),
        (data, "other", {}, "holds other files"),
        (data, "new", {"merge_classes": True}, "one class for each voxel"),
    ]:
        with pytest.raises(InputError, match=message):
            started(other, tmp_path / out, **settings)


def test_slicer_gets_a_dicom_series_as_one_file(tmp_path):
    save_dicom(tmp_path / "data" / "person", scan(1)[0])
    project = started(tmp_path / "data", tmp_path / "out", classes=CLASSES)
    store = ProjectStore(project)
    (name,) = project.scans
    image, affine = load(store.get_image_uri(name))
    assert np.array_equal(image, scan(1)[0])
    store.save_label(name, str(save(tmp_path / "a.nii.gz", scan(1)[1], affine)), "final", {})
    assert store.status()["completed"] == 1 and len(read_json(project.path / "datalist.json")["training"]) == 1
