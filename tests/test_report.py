import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import AFFINE, interrupt, reoriented, save, scan, train, write_folder
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy import ndimage

import dcpseg
from dcpseg.scripts.cohort.cases import Case
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.report.figures import three_planes
from dcpseg.scripts.report.pictures import Overlay


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(file.read_text(encoding="utf-8"))
        self.pictures = [attributes["alt"] for tag, attributes in self.tags if tag == "img"]
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += f" {data}"


def test_a_tested_run_shows_its_scores_volumes_and_pictures_offline(model, tmp_path):
    page = Page(dcpseg.report(shutil.copytree(model, tmp_path / "run")))
    mean = json.loads((model / "test" / "summary.json").read_text())["mean"]["dice"]
    assert f"Mean Dice {mean:.2f} on 2 test scans" in page.text and "Whether the unlabelled scans helped" in page.text
    row = read_csv(model / "test" / "metrics.csv")[0]
    assert float(row["reference_ml"]) == pytest.approx((scan(7)[1] == 1).sum() * 1.25 * 1.5 / 1000, rel=1e-4)
    assert f"case7 class 1 {float(row['dice']):.3f}" in page.text and f"{float(row['reference_ml']):.2f}" in page.text
    assert len(page.pictures) == 2 + 2 + 3 + 2  # volumes; scans; curves; densities and a batch
    links = [value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")]
    assert all(link.startswith("data:image/png") for link in links)


def test_the_saved_batch_has_real_and_pseudo_labels_where_the_image_has_the_blobs(model):
    batch = np.load(model / "logs" / "batch-A.npz")
    assert batch["real"].any((1, 2)).all() and batch["pseudo"].any((1, 2)).all()
    image, label = batch["image"], batch["label"]
    assert image[label == 1].mean() > 1 and image[label == 2].mean() < -1


def test_without_held_out_labels_no_accuracy_is_claimed_until_folds_measure_it(tmp_path):
    name = "<img src=x onerror=alert(1)>&amp;{{7*7}}"
    data = write_folder(tmp_path / "data", 2, 1)
    for file in list(data.glob("*/*")):
        file.rename(file.with_name(name + file.name))
    (data / "dataset.json").write_text(json.dumps({"labels": {"1": "<script>$x^{", "2": "dark"}}))
    page = Page(train(data, tmp_path / "run", report=True) / "report.html")
    assert "Accuracy has not been measured" in page.text and "Mean Dice" not in page.text
    assert f"{name}case2, confidence" in page.text and "<script>$x^{" in page.text
    assert not [tag for tag, attributes in page.tags if tag == "script" or "onerror" in attributes]
    page = Page(train(data, tmp_path / "run", report=True, folds=2) / "report.html")
    assert "on 2 labelled scans, by 2-fold cross-validation" in page.text
    assert f"{name}case0 in three planes" in page.pictures

    moved = data.rename(tmp_path / "moved")
    assert "No picture" in Page(dcpseg.report(tmp_path / "run")).text
    assert Page(dcpseg.report(tmp_path / "run", moved)).pictures == page.pictures


def test_a_report_can_be_made_in_the_middle_of_a_run(cohort, tmp_path, monkeypatch, command):
    interrupt(monkeypatch, 7, cohort, tmp_path / "run", iterations=10, log_interval=2)
    command("report", tmp_path / "run")
    page = Page(tmp_path / "run" / "report.html")
    assert "Training has not finished" in page.text and "A training batch" in page.pictures
    with pytest.raises(InputError, match="is not a run"):
        dcpseg.report(tmp_path)


def test_overlays_are_the_right_way_up_and_to_one_scale(tmp_path):
    label = np.zeros((40, 32, 20), np.uint8)
    label[25:, 20:, 10:] = 1  # a cube of 15 mm in the right, anterior and superior corner
    turned = [reoriented(x, AFFINE, [[2, -1], [0, 1], [1, -1]]) for x in (np.float32(0 * label), label)]
    image, mask = (save(tmp_path / f"{i}.nii", *pair) for i, pair in enumerate(turned))
    figure = three_planes(Overlay.of(Case((image,), (mask,))), {1: (1, 0, 0)})
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1].astype(int)
    red = ndimage.binary_closing(pixels[..., 0] > pixels[..., 1] + 50, iterations=8)
    boxes = sorted(ndimage.find_objects(ndimage.label(red)[0]), key=lambda box: box[1].start)
    side = figure.axes[0].bbox.width * 15 / 40
    for (up, across), axes in zip(boxes, figure.axes[:3], strict=True):
        # As radiologists view scans, the patient's right or front is on the left.
        assert (across.start, up.stop) == pytest.approx((axes.bbox.x0, axes.bbox.y1), abs=2)
        assert (across.stop - across.start, up.stop - up.start) == pytest.approx((side, side), abs=3)
