"""A whole training job: check, plan, cache, train, save, score the held-out cases, and report."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..cohort.cases import Case
from ..cohort.folds import make_folds
from ..cohort.outputs import CONFIDENCE
from ..cohort.summary import describe_cohort
from ..cohort.survey import Survey
from ..config.components import Components
from ..config.layering import Config, require
from ..errors import InputError, naming_memory
from ..hardware import Hardware, find_hardware, keep_freed_memory
from ..labels.scheme import LabelScheme
from ..model import weights
from ..model.extension import extend
from ..model.profile import Profile, measure
from ..model.run import CROSS_VALIDATION, PREVIEW, RunFolder, model_config
from ..planning import Plan
from ..report.page import write_report
from ..report.verdict import CROPPED
from ..scoring.evaluate import score_pairs
from ..training import ranks
from ..training.trainer import MethodTrainer
from .assembly import plan_training, training_components
from .check import describe_plan
from .predict import predict_cases
from .reading import survey_cases

PREVIEW_SCANS = 6  # enough for the report to show a best, a median and a worst
PROFILE_SCANS = 300  # more would hardly move the profile's percentiles

Pairs = list[tuple[Case, Case]]  # predictions with their references


@naming_memory("training", "A smaller --batch_size or --patch_size, in a new run, needs less.")
def run_training(config: Config, given: Config, may_extend: bool = True) -> Path:
    """Takes what `training_config` returns, and returns the run's folder.

    With `may_extend`, a budget larger than the run's own trains it on. Without, that is refused.
    """
    require(config, "dataset_dir", "output_dir")
    distributed = config["distributed"]
    if distributed:
        config = config | {"device": ranks.local_device(config["device"])}
    hardware = find_hardware(config["device"], config["precision"])
    with ranks.process_group(hardware) if distributed else nullcontext():
        if distributed:
            given = given | {"processes": ranks.size()}
        RunFolder(config["output_dir"]).check_settings(given, config, may_extend)  # before the wait for the scans
        survey = _checked_cohort(config)
        folds = make_folds(survey, config["folds"]) if config["folds"] else []
        _Training(config, given, survey, hardware, may_extend).complete(folds)
    return Path(config["output_dir"])


def _checked_cohort(config: Config) -> Survey:
    survey = survey_cases(config)
    print(describe_cohort(survey), flush=True)
    if survey.problems:
        raise InputError(*survey.problems)
    return survey


@dataclass
class _Training:
    """The steps of one run. Each skips what an earlier command has done, and only the first process writes."""

    config: Config
    given: Config
    survey: Survey
    hardware: Hardware
    may_extend: bool

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.config["output_dir"])

    @property
    def saved(self) -> Config:
        return self.run.saved_config(self.config)

    def complete(self, folds: list[Survey]) -> None:
        plan = self._plan_if_new()
        with self.run.locked() if ranks.rank() == 0 else nullcontext():
            self._start_or_resume(plan)
            self._fit()
            if ranks.rank() == 0 and self.config["cache_dir"] is None:
                self.run.remove_cache()
            self._score_held_out("validation")
            self._score_held_out("test")
            if folds:
                self._cross_validate(folds)
            if self.config["report"]:
                self._report()

    def _plan_if_new(self) -> Plan | None:
        self.run.check_settings(self.given, self.config, self.may_extend)
        plan = None if self.run.begun else plan_training(self.config, self.survey, self.hardware)
        ranks.wait()
        return plan

    def _start_or_resume(self, plan: Plan | None) -> None:
        if ranks.rank() > 0:
            return
        self.run.check_settings(self.given, self.config, self.may_extend)  # another command may have come first
        if plan is None or self.run.begun:
            self.run.check_cases(self.survey)
            if budget := self.run.larger_budget(self.config):
                extend(self.run, budget, self.config)
            _set_aside_damaged_model(self.run)
        else:
            print(describe_plan(plan, str(self.hardware)), flush=True)
            self.run.start(plan, self.given, self.survey, str(self.hardware))

    def _fit(self) -> None:
        if ranks.gather(self.run.model.exists())[0]:
            print(f"{self.run.path} is a finished run of these settings and data. Its model is left as it is.")
            return
        components = training_components(self.saved, self.survey, self.hardware)
        trainer = components["train::trainer"]
        if ranks.rank() == 0 and not (self.run.checkpoint.exists() and self.run.profile.exists()):
            _profile(components, self.survey).write(self.run.profile)  # now, so that nothing delays the saving
        with keep_freed_memory(), _saving_if_stopped(trainer, self.run):
            trainer.run()
        if not weights.is_finite(trainer.network):
            cases = ", ".join(trainer.outcome.cases)
            raise InputError(f"the weights are not finite after the last step, on the cases {cases}.")
        if ranks.rank() == 0:
            _save_model(trainer, self.run)
        ranks.wait()

    def _score_held_out(self, use: str) -> None:
        cases = self.survey.cohort.groups()[use]
        if cases and not ranks.gather(self.run.summary(use))[0]:
            folder = self.run.path / use / "predictions"
            self._predict(cases, folder)
            self._score(_pairs(cases, folder), use)

    def _cross_validate(self, folds: list[Survey]) -> None:
        """Each fold is a run of its own. It starts afresh, as the model of `init` may have seen its test cases."""
        pairs: Pairs = []
        for number, fold in enumerate(folds, 1):
            print(f"\n== Fold {number} of {len(folds)} ==")
            folder = self.run.fold(number, len(folds))
            config = self.config | {"output_dir": folder, "init": None, "report": False}
            replace(self, config=config, survey=fold).complete(folds=[])
            pairs += _pairs(fold.cohort.test, folder / "test" / "predictions")
        self._score(pairs, CROSS_VALIDATION)
        if ranks.rank() == 0:
            self.run.update_record(folds=len(folds))

    def _report(self) -> None:
        """With no held-out scores, the report shows predictions for a few unlabelled scans."""
        unlabeled = self.survey.cohort.unlabeled
        preview = self.run.path / PREVIEW / "predictions"
        if unlabeled and not ranks.gather(self.run.summaries() or (preview / CONFIDENCE).exists())[0]:
            picks = np.unique(np.linspace(0, len(unlabeled) - 1, PREVIEW_SCANS).round().astype(int))
            self._predict([unlabeled[index] for index in picks], preview)
        if ranks.rank() == 0:
            write_report(self.run, self.survey.cohort)

    def _predict(self, cases: list[Case], folder: Path) -> None:
        """Each process predicts its share of the cases, which may be none."""
        settings = {name: self.config[name] for name in ("device", "precision")}
        settings |= {"bundle_root": self.run.path, "output_dir": folder}
        if ranks.size() > 1:
            print(f"{ranks.size()} processes share the {len(cases)} scans. The first one's share:")
        predict_cases(model_config(settings), cases[ranks.rank() :: ranks.size()])
        ranks.wait()

    def _score(self, pairs: Pairs, use: str) -> None:
        if pairs and ranks.rank() == 0:
            print(f"Scores on the {use} cases:")
            saved = self.saved
            labels = LabelScheme(saved["classes"], saved["merge_classes"])
            score_pairs(pairs, self.run.path / use, saved["units"], labels)
            if saved["crop_to_label"]:
                print(CROPPED)


def _set_aside_damaged_model(run: RunFolder) -> None:
    """The run is then unfinished again, and its last checkpoint gives the same model."""
    if run.model.exists() and weights.is_damaged(run.model):
        if not run.checkpoint.exists() or weights.is_damaged(run.checkpoint):
            raise InputError(f"{run.model}: damaged, and no checkpoint can restore it. Train again in a new folder.")
        kept = run.model.replace(run.model.with_suffix(".damaged"))
        print(f"{run.model} is damaged, and will be restored from the checkpoint. The damaged file is now {kept}")


@contextmanager
def _saving_if_stopped(trainer: MethodTrainer, run: RunFolder) -> Iterator[None]:
    """After Ctrl-C the latest weights can predict. Training still resumes from the checkpoint, and so stays exact."""
    try:
        yield
    except KeyboardInterrupt:
        step = trainer.schedule.iteration
        if ranks.rank() == 0 and step and weights.is_finite(trainer.network):
            weights.save(weights.plain_weights(trainer.network), run.unfinished)
            print(f"\nStopped after step {step}. {run.path} can predict with these weights, marked as unfinished.")
        raise


def _save_model(trainer: MethodTrainer, run: RunFolder) -> None:
    """models/model.pt is written last, as it marks the run as finished."""
    schedule = trainer.schedule
    pretraining = schedule.switch[0] if schedule.switch else schedule.iteration
    run.update_record(iterations=schedule.iteration, pretrain_iterations=pretraining, seconds=schedule.seconds)
    final = weights.plain_weights(trainer.network)
    if best := trainer.handler_state.get("validator"):
        weights.save(final, run.last)
        run.update_record(chosen_step=best.step)
        print(f"The validation cases chose the weights of step {best.step}. The last are kept in {run.last}")
        final = best.weights
    weights.save(final, run.model)
    run.unfinished.unlink(missing_ok=True)
    print(f"Trained for {schedule.iteration} steps in {schedule.seconds / 60:.1f} minutes: {run.model}")


def _profile(components: Components, survey: Survey) -> Profile:
    datasets = components["train::dataset"], components["train::unlabeled_dataset"]
    scans = [(dataset, index, record.image) for dataset in datasets for index, record in enumerate(dataset.data)]
    spread = scans[:: len(scans) // PROFILE_SCANS + 1]
    measures = [measure(dataset[index][0], facts.shape, facts.spacing) for dataset, index, facts in spread]
    return Profile.of(measures, (set(label.structures) for label in survey.labels))


def _pairs(cases: list[Case], folder: Path) -> Pairs:
    return [(Case((folder / case.output,), (folder / case.output,)), case) for case in cases if case.label]
