"""Two CPU processes over gloo, started by torchrun."""

import json
import sys

import torch
from helpers import QUICK, REPOSITORY, run, same, weights

# A handler that records what its rank sees and whether its process group outlives the job, and dies if asked to.
SPY = """
import atexit, json, os, pathlib, torch, weakref
from ignite.engine import Events

groups = []

@atexit.register
def note_groups():
    alive = [group() is not None for group in groups]
    pathlib.Path(__file__).with_name(f"groups{os.environ['RANK']}.json").write_text(json.dumps(alive))

class Spy:
    def attach(self, trainer):
        self.cases, self.paths = [], []
        groups.append(weakref.ref(torch.distributed.group.WORLD))
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self.note)

    def note(self, trainer):
        self.cases.append(trainer.outcome.cases)
        self.paths.append(trainer.method.paths(trainer.state.batch.index))
        seen = {"cases": self.cases, "paths": self.paths, "teachers": trainer.method.teachers.state_dict()}
        torch.save(seen, pathlib.Path(__file__).with_name(f"rank{os.environ['RANK']}.pt"))
        if os.environ.get("DIE_AT") == str(trainer.schedule.iteration):
            os._exit(9)
"""


def torchrun(data, out, spy, *arguments):
    configs = ["configs/train.yaml", "configs/multi_gpu_train.yaml", str(spy)]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local_addr=127.0.0.1",
        "--nproc_per_node=2",
    ]
    flags = [f"--{name}={value}" for name, value in QUICK.items()]
    job = ["--config_file", configs, "--dataset_dir", data, "--output_dir", out, "--checkpoint_seconds=0", *flags]
    return run(*launcher, "-m", "monai.bundle", "run", *job, *arguments, cwd=REPOSITORY)


def test_two_processes_train_resume_and_score(cohort, tmp_path, monkeypatch):
    cases = {
        name: [{k: str(cohort.parent / v) for k, v in case.items()} for case in listed]
        for name, listed in json.loads(cohort.read_text()).items()
    }
    data, spy = tmp_path / "list.json", tmp_path / "spy.yaml"
    image = cases["unlabeled"].pop()["image"]
    validation = [{"image": image, "label": image.replace("images", "labels")}]
    data.write_text(json.dumps(cases | {"validation": validation}))  # fewer cases than processes
    (tmp_path / "spy.py").write_text(SPY)
    spy.write_text("train::handlers::3: {_target_: spy.Spy}")  # in place of the progress bar
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    settings = ["--iterations=14", "--pretrain_iterations=3", "--patch_size=8,8,8"]

    result = torchrun(data, tmp_path / "whole", spy, *settings)
    assert result.returncode == 0, result.stderr
    for rank in (0, 1):  # a group that is alive when Python ends has threads, which abort the process
        assert json.loads((tmp_path / f"groups{rank}.json").read_text()) == [False]
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert first["cases"] != second["cases"]
    assert first["paths"] == second["paths"] and set(first["paths"]) == {0, 1}
    assert same(first["teachers"], second["teachers"])
    assert [
        json.loads((tmp_path / "whole" / use / "summary.json").read_text())["cases"] for use in ("validation", "test")
    ] == [1, 2]

    with monkeypatch.context() as patch:
        patch.setenv("DIE_AT", "8")
        assert torchrun(data, tmp_path / "parts", spy, *settings).returncode != 0
    assert "Resuming" in torchrun(data, tmp_path / "parts", spy, *settings).stdout
    assert same(weights(tmp_path / "whole"), weights(tmp_path / "parts"))

    result = torchrun(data, tmp_path / "timed", spy, "--minutes=0.02")  # both stop at the same step
    assert result.returncode == 0, result.stderr
