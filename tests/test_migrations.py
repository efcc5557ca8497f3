"""Overlays and flags that were written for release 0.3.0."""

from pydoc import locate

import pytest
from helpers import REPOSITORY, components

from dcpseg.scripts.config.layering import read_yaml, shipped, stored_config, training_config
from dcpseg.scripts.config.migrations import current_config
from dcpseg.scripts.method.paths import FixedPath

STORED = REPOSITORY / "tests" / "stored"
OLD_TRAIN = read_yaml(STORED / "format-2" / "configs" / "train.yaml")


def targets(value):
    if isinstance(value, dict):
        return [value.get("_target_", ""), *targets(list(value.values()))]
    return [target for item in value for target in targets(item)] if isinstance(value, list) else []


@pytest.mark.parametrize("file", sorted(STORED.glob("*/configs/[ti]*.yaml")), ids=lambda file: file.parts[-3])
def test_every_stored_target_exists_and_migrating_again_changes_nothing(file):
    config = stored_config(file)
    ours = [target for target in targets(config) if target.startswith("scripts.")]
    assert len(ours) > 8 and [target for target in ours if locate(f"dcpseg.{target}") is None] == []
    assert current_config(config) == config


@pytest.mark.parametrize("name", ["train", "inference"])
def test_the_shipped_configs_need_no_migration(name):
    assert current_config(shipped(name)) == shipped(name)


def test_an_old_overlay_builds_the_parts_that_it_names(cohort, tmp_path):
    (tmp_path / "old.yaml").write_text("""
        rate: {_target_: scripts.engine.schedule.Stepped, peak: "@learning_rate", parts: 6}
        pretrain_rate::_target_: dcpseg.scripts.engine.schedule.Stepped
        segmentation_loss: {_target_: scripts.method.loss.DiceCrossEntropy, squared: true}
        labeler::one_piece: $@preprocessing.indices([2])
        teachers::train_mode: true
        mixer::first: null
        +warp: {degrees: 20}
        +train::handlers: [{_target_: scripts.engine.handlers.ProgressBar}]
        train::trainer::paths: {_target_: scripts.method.paths.FixedPath, path: B}
    """)
    built = components(cohort, tmp_path, config_file=tmp_path / "old.yaml")
    trainer = built["train::trainer"]
    method = trainer.method
    assert (trainer.rate.parts, trainer.pretrain_rate.parts) == (6, 1)
    assert method.pretrain_loss.squared and built["labeler"].one_piece == [2] and method.teachers.networks[0].training
    assert (method.mixer.first, built["warp"].degrees, method.paths) == (None, 20, FixedPath("B"))


@pytest.mark.parametrize(
    "overrides",
    [
        {"train::trainer": OLD_TRAIN["train"]["trainer"] | {"loss_function": "@rate"}},
        {"train": OLD_TRAIN["train"], "train#trainer#loss_function": "@rate"},
        {"+train::trainer": {"loss_function": "@rate"}},
    ],
)
def test_the_old_trainers_arguments_reach_the_method(overrides):
    config, _ = training_config(overrides)
    assert config["method_def"]["loss"] == "@rate"
    assert {"freeze_norms": "@freeze_norms"} | config["train"]["trainer"] == shipped("train")["train"]["trainer"]


def test_a_users_text_is_not_migrated():
    classes = {"$@hardware.adopt(": 1, "_target_": 2}
    assert training_config({"classes": classes})[0]["classes"] == classes
