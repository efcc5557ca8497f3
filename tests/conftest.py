import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Keeps the tests' predictions out of the user's own memory of them."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def own_memory(state_folder, monkeypatch, tmp_path_factory):
    """One test's label may be another's prediction."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("DCPSEG_TEST_DATA"):
        pytest.skip("set DCPSEG_TEST_DATA to a folder with hippocampus/ and formats/ (see docs/contributing.md)")
    return Path(os.environ["DCPSEG_TEST_DATA"])


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A datalist of 3 labelled, 4 unlabelled and 2 test scans. Tests must not change it."""
    from helpers import write_datalist

    return write_datalist(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="session")
def model(cohort, tmp_path_factory):
    """A run that has learnt the cohort's two blobs. Tests must not change it."""
    from helpers import LEARNS, train

    return train(cohort, tmp_path_factory.mktemp("model") / "run", **LEARNS)


@pytest.fixture
def command(monkeypatch):
    """Calls `dcpseg` in this process."""
    from dcpseg.scripts import cli

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["dcpseg", *map(str, arguments)])
        cli.main()

    return call


@pytest.fixture
def stored(tmp_path):
    """A copy of a small finished run on `cohort`, which is quicker to come by than `model`."""
    from helpers import REPOSITORY

    return shutil.copytree(REPOSITORY / "tests" / "stored" / "format-2", tmp_path / "stored")
