"""Suggesting slices before any model exists."""

import re

import numpy as np
import pytest
from cohorts import audit
from helpers import AFFINE, reoriented, save, scan, write_folder

from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.jobs.first_slices import representatives, suggest_first_slices


def test_each_kind_of_scan_gets_a_label_before_an_outlier_or_a_second_visit():
    looks = np.eye(4)[[3, 0, 0, 0, 1, 1, 2, 2]]
    assert representatives(looks, "abcdefgh", 0, 4) == [1, 4, 6, 0]
    assert representatives(looks[1:], "bcdebgh", 1, 2) == [3, 5]
    assert representatives(looks[1:], "bcdbbgh", 1, 3) == [5, 1, 2]


def test_with_no_labels_the_slices_cross_in_the_middle(tmp_path):
    data = write_folder(tmp_path / "data", 0, 4)
    rows = read_csv(suggest_first_slices(audit(data), tmp_path / "out", 7))
    assert [row["slices"] for row in rows] == ["I=8, J=10, K=6", "I=8, J=10, K=6", "K=6"]
    assert len({row["case"] for row in rows}) == 3
    (data / "images" / "case0.nii.gz").write_text("broken")
    with pytest.raises(InputError, match=r"case0\.nii\.gz: cannot be read"):
        suggest_first_slices(audit(data), tmp_path / "out", 30)
    assert len(read_csv(tmp_path / "out" / "suggestions.csv")) == 3


def test_with_a_label_they_cross_in_each_class_in_turn_by_the_files_own_axes(tmp_path):
    data = write_folder(tmp_path / "data", 1, 0)
    turned = [[2, -1], [0, -1], [1, 1]]
    for seed in (1, 2):
        save(data / "images" / f"case{seed}.nii.gz", *reoriented(scan(seed)[0], AFFINE, turned))
    rows = read_csv(suggest_first_slices(audit(data), tmp_path / "out", 6))
    labels = [reoriented(scan(int(row["case"][-1]))[1], AFFINE, turned)[0] for row in rows]
    voxels = [tuple(map(int, re.findall(r"\d+", row["slices"]))) for row in rows]
    assert [label[voxel] for label, voxel in zip(labels, voxels, strict=True)] == [1, 2]
