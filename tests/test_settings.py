"""The table of settings, and all that must agree with it."""

import re

import pytest
from helpers import REPOSITORY

from dcpseg.scripts import CONFIGS
from dcpseg.scripts.cli import COMMANDS
from dcpseg.scripts.config import table
from dcpseg.scripts.config.layering import read_yaml, training_config
from dcpseg.scripts.config.manual import updated_page
from dcpseg.scripts.config.setting import Setting
from dcpseg.scripts.config.table import SECTIONS, SETTINGS
from dcpseg.scripts.config.values import COUNT
from dcpseg.scripts.errors import InputError
from dcpseg.scripts.usage import own_arguments


def test_no_setting_is_declared_twice():
    assert len(SETTINGS) == sum(len(section.settings) for section in SECTIONS)


def test_the_settings_page_is_up_to_date():
    page = (REPOSITORY / "docs" / "settings.md").read_text(encoding="utf-8")
    assert page == updated_page(page), "run: python -m dcpseg.scripts.config.manual docs/settings.md"


@pytest.mark.parametrize(("file", "job"), [("train", "train"), ("inference", "predict"), ("evaluate", "evaluate")])
def test_the_configs_agree_with_the_table(file, job):
    for name, value in read_yaml(CONFIGS / f"{file}.yaml").items():
        setting = SETTINGS.get(name)
        if setting is None:
            assert isinstance(value, dict | list) or value[0] in "$@", f"{name} is flat, but not declared"
            continue
        assert job in setting.jobs, name
        if setting.planned:
            assert job == "predict" or value == f"$@plan.{name}"  # inference.yaml holds the shipped model's plan
        elif value == f"$@defaults.{name}":
            assert job == "train"
        elif setting.default is None:
            assert value is None, name
        elif (name, job) != ("device", "predict"):  # MONAI's tools need a real device there
            assert setting.type(value) == setting.type(setting.default), name


def test_train_yaml_states_no_value_that_an_overlay_changes():
    """Or `monai.bundle.run` could not tell that value from a keyword that repeats it."""
    config = read_yaml(CONFIGS / "train.yaml")
    changed = {name for file in CONFIGS.glob("*/*.yaml") for name in read_yaml(file)} | set(table.INHERITED)
    flat = (changed & SETTINGS.keys() & config.keys()) - {"method", "preset"}
    assert [name for name in flat if config[name] not in (f"$@plan.{name}", f"$@defaults.{name}")] == []


def test_a_declaration_alone_makes_a_setting(monkeypatch):
    monkeypatch.setitem(table.SETTINGS, "retries", Setting("retries", COUNT, 3, "How often to try."))
    assert training_config({})[0]["retries"] == 3
    config, identity = training_config({"retries": "5"})
    assert config["retries"] == identity["retries"] == 5
    with pytest.raises(InputError, match="retries must be a whole number"):
        training_config({"retries": 0})


def test_help_lists_the_commands_settings(command, capsys):
    command("predict", "--help")
    shown = "".join(capsys.readouterr())
    assert "--window_batch" in shown and "Sets how many sliding windows are predicted at once [4]" in shown
    assert "--learning_rate" not in shown


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_each_argument_and_only_flags_that_exist(command, capsys, name):
    command(name, "-h")
    shown = capsys.readouterr().out
    own = {argument.name for argument in own_arguments(COMMANDS[name])}
    listed = {flag.lower() for flag in re.findall(r"^  (?:--|(?=[A-Z]+ ))(\w+)", shown, re.MULTILINE)}
    assert own <= listed <= own | SETTINGS.keys() | {"config_file"} and not re.search(r"\s-[a-z]\b", shown)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "r", "--epochs", "5"], "Did you mean 'iterations'"),
        (["--out", "r", "--lr", "5"], "Did you mean 'learning_rate'"),
        (["--out", "r", "--Batch-Size", "4"], "Did you mean 'batch_size'"),
        (["--out", "r", "--method", "DCP"], "Did you mean 'dcp'"),
        (["--out", "r", "--method", "transformer"], r"no choice 'transformer'\.$"),
        (["--out", "r", "--zebra", "1"], "--help lists them"),
        (["--output", "r"], "Did you mean '--out'"),
        (["-o", "r"], "as in --out"),
        ([], "expected dcpseg train DATA --out DIR"),
    ],
)
def test_a_slip_gets_a_suggestion_that_makes_sense_or_none(command, arguments, message):
    with pytest.raises(SystemExit, match=message):
        command("train", "data", *arguments)
