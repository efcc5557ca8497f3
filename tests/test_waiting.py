"""Work around training is done once, and stays small beside it."""

from helpers import plan, quick, survey, train, write_folder

from dcpseg.scripts.files import read_csv
from dcpseg.scripts.inference.model import Model
from dcpseg.scripts.jobs import compare, run_results
from dcpseg.scripts.pipeline.sliding_windows import SlidingWindows
from dcpseg.scripts.planning import Plan
from dcpseg.scripts.planning.sliding_windows import quick_stride, scan_work
from dcpseg.scripts.sharing.auto3dseg import DCPAlgo

SMALL = {"patch_size": [8, 8, 8], "batch_size": 2, "iterations": 1}


def test_a_comparison_reads_the_scans_once_for_each_way_of_reading(cohort, tmp_path, monkeypatch):
    surveyed, survey_cases = [], compare.survey_cases
    monkeypatch.setattr(compare, "survey_cases", lambda config: surveyed.append(1) or survey_cases(config))
    settings = quick(dataset_dir=cohort, output_dir=tmp_path, **SMALL)
    compare.run_comparison("supervised,supervised+labeled=2", None, "0,1", settings)
    assert len(list(tmp_path.glob("*/seed-*/test/summary.json"))) == 4 and len(surveyed) == 2


def test_a_preview_has_sparse_windows_and_only_the_scans_that_the_run_can_afford(tmp_path, monkeypatch, capsys):
    data = write_folder(tmp_path / "data", 2, 4)
    settings = SMALL | {"window_stride": [1, 1, 1], "report": True}
    monkeypatch.setattr("dcpseg.scripts.jobs.train.write_report", lambda *_: None)
    monkeypatch.setattr(run_results, "LEAST_PREVIEW_WORK", 0)
    run = train(data, tmp_path / "run", **settings)
    assert "has no preview" in capsys.readouterr().out and not (run / "preview").exists()

    overlaps, call = [], SlidingWindows.__call__
    monkeypatch.setattr(SlidingWindows, "__call__", lambda self, *a: overlaps.extend(self.overlap) or call(self, *a))
    monkeypatch.setattr(run_results, "LEAST_PREVIEW_WORK", 2.5 * (3 * 3 * 2) * 24**3)
    train(data, run, **settings)
    assert len(read_csv(run / "preview" / "predictions" / "confidence.csv")) == 2 and max(overlaps) <= 0.25


def test_a_scan_that_is_seen_whole_is_priced_as_one_pass(cohort):
    record = survey(cohort).training[0]
    whole = Plan(plan(cohort, patch_size=[24, 24, 24], spacing=[0.25, 0.25, 0.25]))
    assert scan_work(whole, record, quick_stride(whole, in_one_pass=True)) == 64 * 100 * 72
    assert scan_work(whole, record, quick_stride(whole, in_one_pass=False)) == 4 * 6 * 4 * 24**3


def test_auto3dseg_loads_a_model_once(stored, cohort, tmp_path, monkeypatch):
    loads, load = [], Model.load
    monkeypatch.setattr(Model, "load", lambda self: loads.append(1) or load(self))
    algorithm = DCPAlgo(str(tmp_path))
    algorithm.output_path = str(stored.rename(tmp_path / "run").parent)
    algorithm.data_stats_files = tmp_path / "stats.yaml"
    algorithm.data_stats_files.write_text("stats_summary: {label_stats: {labels: [0, 1, 2]}}")
    first, second = (algorithm.predict([cohort.parent / "images" / f"case{n}.nii.gz"])[0] for n in (7, 8))
    assert len(loads) == 1 and (first.argmax(0) != second.argmax(0)).any()
