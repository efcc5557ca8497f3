"""Labels on a few slices, scribbles and boxes: only what is drawn is learnt and scored."""

import json
import shutil
from dataclasses import replace

import nrrd
import numpy as np
import pytest
import torch
from cohorts import audit, save_segments, score
from helpers import REPOSITORY, SHAPE, ball, components, dice, plan, save, scan, write_folder

from dcpseg.scripts import api
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.labels.partial import estimate_whole, resize_partial
from dcpseg.scripts.labels.scheme import UNDRAWN
from dcpseg.scripts.labels.slices import SURE, crossing_slices, find_slices
from dcpseg.scripts.method.base import Step
from dcpseg.scripts.method.batch import IGNORED, PSEUDO, REAL, Batch, labeled_batch
from dcpseg.scripts.pipeline.augment import Warp

BALL = ball((40, 44, 48), (20, 22, 24), 12)
ONE = np.ones(3)


def planes(shape, *slices):
    mask = np.zeros(shape, bool)
    for axis, indices in enumerate(slices):
        mask[(slice(None),) * axis + (list(indices),)] = True
    return mask


DRAWN = planes(SHAPE, [8], [5, 14], [6])


def on_slices(seed):
    image, label = scan(seed)
    return image, label * DRAWN


def with_ignore(seed):
    image, label = scan(seed)
    return image, np.where(DRAWN, label, 3).astype(np.uint8)


@pytest.mark.parametrize(
    "slices",
    [([20], [], []), ([], [14, 17, 27], []), ([], [], [15, 16, 22, 25, 32]), ([18], [25], [24]), ([12, 20], [], [30])],
)
def test_slices_are_recognised_in_any_plane(slices):
    found = find_slices(BALL & planes(BALL.shape, *slices), ONE)
    assert found.evidence >= SURE
    np.testing.assert_array_equal(~found.undrawn(BALL.shape), planes(BALL.shape, *slices))


@pytest.mark.parametrize("thickness", [1, 3, 6, 10])
def test_whole_lesions_are_not_taken_for_slices(thickness):
    rng = np.random.default_rng(thickness)
    for _ in range(25):
        lesions = [ball((40, 40, 60), rng.uniform(8, 32, 3), rng.uniform(1, 8)) for _ in range(rng.integers(1, 5))]
        found = find_slices(np.any(lesions, 0)[..., ::thickness], np.array([1.0, 1, thickness]))
        assert found is None or found.evidence < SURE


def test_an_even_spacing_goes_on_beyond_a_structure_only_where_it_tapers():
    every_fifth = find_slices(BALL & planes(BALL.shape, [], [], range(4, 48, 5)), ONE)
    assert every_fifth.empty == [[], [], [4, 9, 39, 44]]
    three = find_slices(BALL & planes(BALL.shape, [], [], [17, 24, 31]), ONE)
    assert three.empty == [[], [], [10, 38]]
    in_the_middle = find_slices(BALL & planes(BALL.shape, [], [], [22, 24, 26]), ONE)
    assert not in_the_middle.shows_ends


@pytest.mark.parametrize("slices", [([20], [22], [24]), ([], range(0, 44, 4), []), ([], [], [24])])
def test_the_whole_is_estimated_from_the_drawn_part(slices):
    drawn = planes(BALL.shape, *slices)
    assert dice(estimate_whole(np.uint8(BALL & drawn), ~drawn, ONE) > 0, BALL) > 0.75


@pytest.mark.parametrize("shape", [(13, 15, 9), (20, 22, 24), (31, 50, 100)])
def test_a_slice_survives_resampling_in_its_place(shape):
    for index in range(18, 30):
        resized = resize_partial(np.where(planes(BALL.shape, [], [], [index]), BALL, UNDRAWN).astype(np.uint8), shape)
        kept = np.flatnonzero((resized != UNDRAWN).all((0, 1)))
        assert abs((kept.mean() + 0.5) / shape[2] - (index + 0.5) / 48) <= 0.5 / min(shape[2], 48)
        assert (resized[..., kept] == 1).mean() == pytest.approx(BALL[..., index].mean(), rel=0.15)


def test_a_slice_survives_warping():
    torch.manual_seed(0)
    label = torch.full((32, 1, 16, 16, 16), UNDRAWN, dtype=torch.uint8)
    label[..., 7] = 1
    _, warped = Warp([16] * 3, [1.0] * 3, probability=1)(label.float(), label)
    assert warped.unique().tolist() == [0, 1, UNDRAWN]  # 0 comes from outside the crop
    assert (warped == 1).flatten(1).sum(1).min() > 16 * 16 / 3


def write_partial(root, kind):
    """Returns the settings that the data need."""
    write_folder(root, make=on_slices if kind == "slices" else with_ignore)
    if kind == "dataset.json":
        (root / kind).write_text(json.dumps({"labels": {"background": 0, "class 1": 1, "class 2": 2, "ignore": 3}}))
    for seed in range(3 if kind in ("slicer", "masks") else 0):
        label = with_ignore(seed)[1]
        if kind == "slicer":  # here the segment to ignore has the first value
            names = {1: "Ignore", 2: "bright", 3: "dark"}
            save_segments(root / "labels" / f"case{seed}.seg.nrrd", np.array([0, 2, 3, 1])[label], names)
            continue
        (root / "labels" / f"case{seed}.nii.gz").unlink()
        for value, name in enumerate(["bright", "dark", "ignore"], 1):
            save(root / "labels" / f"case{seed}_{name}.nii.gz", np.uint8(label == value))
    return {"ignore": 3} if kind == "setting" else {}


@pytest.mark.parametrize("kind", ["slices", "setting", "dataset.json", "slicer", "masks"])
def test_every_way_of_leaving_voxels_undrawn_gives_the_same_label(tmp_path, kind):
    settings = write_partial(tmp_path / "data", kind)
    assert "left out" in (notes := " ".join(audit(tmp_path / "data", **settings).notes)) or "separate slices" in notes
    parts = components(tmp_path / "data", tmp_path / "run", spacing="native", crop_blank=False, **settings)
    assert parts["label_scheme"].channels == 3
    np.testing.assert_array_equal(parts["train::dataset"][1][1], np.where(DRAWN, scan(1)[1], UNDRAWN))


def test_the_setting_overrules_the_shapes_and_the_cohort_settles_a_small_section(tmp_path):
    data = write_folder(tmp_path, 4, 0, make=on_slices)
    small = np.zeros(SHAPE, np.uint8)
    small[5:8, 4:7, 6] = 1
    save(data / "labels" / "case3.nii.gz", small)
    assert [label.part.share for label in audit(data).labels] == pytest.approx([DRAWN.mean()] * 3 + [1 / SHAPE[2]])
    assert not any(label.part for label in audit(data, drawn_on="volume").labels)
    write_folder(data, 3, 0)
    assert not any(label.part for label in audit(data).labels)
    assert audit(data, drawn_on="slices").labels[3].part


def test_one_class_on_slices_beside_a_whole_one_is_refused(tmp_path):
    image, label = scan(0, (40, 44, 48))
    label = np.where(BALL, 1 + (ball(BALL.shape, (20, 22, 24), 9) & planes(BALL.shape, [], [], range(0, 48, 4))), 0)
    data = write_folder(tmp_path, 1, 0, make=lambda seed: (image, label.astype(np.uint8)))
    (problem,) = audit(data).problems
    assert "class 2 is drawn on separate slices, but the rest" in problem


def test_the_plan_from_slices_is_that_from_whole_labels(tmp_path):
    def every_other(seed):
        image, label = scan(seed)
        return image, label * planes(SHAPE, [], range(0, 20, 2), [])

    whole = plan(write_folder(tmp_path / "whole", 4), iterations=10)
    sparse = plan(write_folder(tmp_path / "sparse", 4, make=every_other), iterations=10)
    assert whole["one_piece"] == [1, 2]
    for name in ("classes", "one_piece", "spacing", "patch_size", "mirror_axes"):
        assert sparse[name] == whole[name]


def pieces_planned_from_slices(folder, label_of):
    """Eight labels, each on three slices that cross in a random class."""

    def make(seed):
        rng = np.random.default_rng(seed)
        label = label_of(rng).astype(np.uint8)
        drawn = planes(label.shape, *crossing_slices(label, 3, rng))
        return rng.normal(2.0 * (label > 0), 0.3).astype(np.float32), label * drawn

    found = plan(write_folder(folder, 8, 0, make), drawn_on="slices")
    return found["one_piece"], found["sure_pieces"]


def test_organs_are_one_piece_though_slices_miss_some_and_cut_others_apart(tmp_path):
    def organs(rng):
        cup = ball(BALL.shape, (14, 14, 14), 10) & ~ball(BALL.shape, (14, 14, 18), 8)
        return cup + 2 * ball(BALL.shape, (32, 11, 27), 4)

    assert pieces_planned_from_slices(tmp_path, organs) == ([1, 2], [])


def test_slices_through_lesions_do_not_make_an_organ_of_them(tmp_path):
    def lesion(rng):
        return ball(BALL.shape, rng.uniform(8, 32, 3), 6)

    assert pieces_planned_from_slices(tmp_path, lesion) == ([], [1])


def test_slices_through_a_lesion_in_an_organ_do_not_make_an_organ_of_it(tmp_path):
    def organ_with_lesion(rng):
        lesion = ball(BALL.shape, np.add((20, 22, 24), rng.uniform(-9, 9, 3)), rng.uniform(3, 5))
        return np.where(lesion, 2, ball(BALL.shape, (20, 22, 24), 18))

    assert pieces_planned_from_slices(tmp_path, organ_with_lesion) == ([1], [2])


def test_slices_through_a_pair_of_organs_in_one_class_keep_both(tmp_path):
    def kidneys(rng):
        return ball(BALL.shape, (10, 22, 24), 7) | ball(BALL.shape, (30, 22, 24), 7)

    assert pieces_planned_from_slices(tmp_path, kidneys) == ([], [1])


def test_crops_hold_drawn_voxels_and_the_loss_sees_no_others(tmp_path):
    data = write_folder(
        tmp_path / "data", make=lambda seed: (scan(seed)[0], scan(seed)[1] * planes(SHAPE, [8], [], []))
    )
    parts = components(data, tmp_path / "run", drawn_on="slices", patch_size=[4, 8, 8])
    rng = np.random.default_rng(0)
    for _ in range(10):
        draw = parts["labeled_stream"](rng)
        batch = labeled_batch(draw)
        assert (batch.source == REAL).flatten(1).any(1).all()
        logits = torch.randn(len(batch.label), 3, 4, 8, 8, requires_grad=True)
        parts["segmentation_loss"].supervised(logits, batch).backward()
        assert torch.equal(logits.grad.abs().sum(1, keepdim=True) > 0, draw.label != UNDRAWN)
    # Pasting never turns a voxel that is not drawn into background.
    open_batch = replace(batch, source=torch.full_like(batch.source, IGNORED))
    mixer = replace(parts["mixer"], flag_first=False, second=None, share=1)
    pseudo = Batch.of(batch.image, batch.label, PSEUDO)
    assert (mixer(open_batch, pseudo, 0, rng).source == IGNORED).sum() == batch.source.numel()


def test_teachers_fill_in_partly_drawn_scans_and_drawn_voxels_win(tmp_path):
    parts = components(write_folder(tmp_path / "data", 3, 0, make=on_slices), tmp_path / "run")
    method = parts["method_def"]
    step = Step(False, 0, 0.0, np.random.default_rng(0))
    method.begin_self_training(step)
    assert torch.isfinite(method.step(step, parts["hardware"].forward).loss)
    bank = method.pseudo_labels.bank
    assert len(bank.entries) == 3
    for index in bank.entries:
        truth = bank.dataset[index][1]
        filled = bank.crop_label(index, None, np.zeros(3, int), np.array(truth.shape))[0]
        assert filled.max() == 2
        np.testing.assert_array_equal(filled[truth != UNDRAWN], truth[truth != UNDRAWN])


@pytest.mark.parametrize("kind", ["slices", "setting"])
def test_scores_count_drawn_voxels_only_and_say_so(tmp_path, capsys, kind):
    settings = write_partial(tmp_path / "data", kind)
    shifted = np.roll(scan(0)[1], 1, 0)
    save(tmp_path / "guess" / "case0.nii.gz", shifted)
    save(tmp_path / "guess" / "case1.nii.gz", np.where(DRAWN, scan(1)[1], 2).astype(np.uint8))
    summary = score(tmp_path / "guess", tmp_path / "data" / "labels", **settings)
    rows = read_csv(tmp_path / ".scores" / "metrics.csv")
    assert float(rows[0]["dice"]) == pytest.approx(dice(shifted[DRAWN] == 1, scan(0)[1][DRAWN] == 1))
    assert [(float(row["dice"]), float(row["hd95"])) for row in rows[2:]] == [(1, 0)] * 2
    assert summary["partly_drawn"] == ["case0", "case1"] and "drawn voxels only" in capsys.readouterr().out


def test_a_partly_drawn_label_is_not_measured_as_a_volume(tmp_path):
    data = write_folder(tmp_path / "data", 1, 0, make=on_slices)
    with pytest.raises(InputError, match="only partly drawn"):
        api.measure(dataset_dir=data, output_dir=tmp_path / "out")


def test_suggested_slices_come_back_as_a_partly_drawn_label(tmp_path, command):
    data = write_folder(tmp_path / "data", 2, 3)
    run = shutil.copytree(REPOSITORY / "tests" / "stored" / "format-2", tmp_path / "run")
    command("suggest", run, "--data", data, "--slices", 4)
    rows = read_csv(run / "suggestions.csv")
    assert [row["slices"].count("=") for row in rows] == [3, 1, 0]
    point = tuple(int(part[2:]) for part in rows[0]["slices"].split(", "))
    drawn = planes(SHAPE, *([index] for index in point))
    voxels, header = nrrd.read(rows[0]["draft"])
    np.testing.assert_array_equal(voxels != 3, drawn)
    assert voxels[point] in (1, 2)

    voxels[point] = 0
    for file in (rows[0]["draft"], data / "labels" / f"{rows[0]['case']}.seg.nrrd"):
        nrrd.write(str(file), voxels, header)
    found = audit(data)
    assert not found.problems and found.labels[-1].part.share == pytest.approx(drawn.mean())
    table = api.measure(data, tmp_path / "measured", run, device="cpu")
    assert {row["source"] for row in read_csv(table) if row["case"] == rows[0]["case"]} == {"prediction"}
