"""A whole training job: check, plan, cache, train, save, score the held-out cases, and report."""

import gc
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from ..cohort.folds import make_folds
from ..cohort.summary import describe_cohort
from ..cohort.survey import Survey
from ..config.layering import Config, require
from ..errors import InputError, naming_memory
from ..hardware import Hardware, find_hardware
from ..model.extension import extend
from ..model.resuming import check_cases, check_settings, larger_budget
from ..model.run import CROSS_VALIDATION, RunFolder
from ..model.starting import start_run
from ..planning import Plan
from ..report.page import write_report
from ..training import ranks
from .assembly import plan_training
from .check import describe_plan
from .fit import fit, set_aside_damaged_model
from .reading import survey_cases
from .rehearsal import start_within_memory
from .run_results import Pairs, RunResults, with_predictions


@naming_memory("training", "A smaller --batch_size or --patch_size, in a new run, needs less.")
def run_training(
    config: Config, given: Config, may_extend: bool = True, surveyor: Callable[[Config], Survey] = survey_cases
) -> Path:
    """Takes what `training_config` returns, and returns the run's folder.

    With `may_extend`, a budget larger than the run's own trains it on. Without, that is refused.
    `surveyor` reads and checks the cases.
    """
    require(config, "dataset_dir", "output_dir")
    distributed = config["distributed"]
    if distributed:
        config = config | {"device": ranks.local_device(config["device"])}
    hardware = find_hardware(config["device"], config["precision"])
    with ranks.process_group(hardware) if distributed else nullcontext():
        if distributed:
            given = given | {"processes": ranks.size()}
        check_settings(RunFolder(config["output_dir"]), given, config, may_extend)  # before the wait for the scans
        survey = ranks.once(lambda: surveyor(config))
        print(describe_cohort(survey), flush=True)
        if survey.problems:
            raise InputError(*survey.problems)
        folds = make_folds(survey, config["folds"]) if config["folds"] else []
        _Training(config, given, survey, hardware, may_extend).complete(folds)
    return Path(config["output_dir"])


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

    def complete(self, folds: list[Survey]) -> None:
        plan = self._plan_if_new()
        with self.run.locked() if ranks.rank() == 0 else nullcontext():
            ranks.once(lambda: self._start_or_resume(plan))
            saved = self.run.saved_config(self.config)
            fit(self.run, saved, self.survey, self.hardware)
            if ranks.rank() == 0 and self.config["cache_dir"] is None:
                self.run.remove_cache()
            results = RunResults(self.run, saved, self.survey)
            results.score_held_out("validation")
            results.score_held_out("test")
            if folds:
                self._cross_validate(folds, results)
            if self.config["report"]:
                results.preview()
                if ranks.rank() == 0:
                    write_report(self.run, self.survey.cohort)

    def _plan_if_new(self) -> Plan | None:
        check_settings(self.run, self.given, self.config, self.may_extend)
        plan = None if self.run.begun else plan_training(self.config, self.survey, self.hardware)
        ranks.wait()
        return plan

    def _start_or_resume(self, plan: Plan | None) -> None:
        check_settings(self.run, self.given, self.config, self.may_extend)  # another command may have come first
        if plan is None or self.run.begun:
            check_cases(self.run, self.survey)
            if budget := larger_budget(self.run, self.config):
                extend(self.run, budget, self.config)
            set_aside_damaged_model(self.run)
        else:
            start_within_memory(plan, self.config, self.survey, self.hardware, self._start)

    def _start(self, plan: Plan) -> None:
        print(describe_plan(plan, str(self.hardware)), flush=True)
        start_run(self.run, plan, self.given, self.survey, str(self.hardware))

    def _cross_validate(self, folds: list[Survey], results: RunResults) -> None:
        """Each fold is a run of its own. It starts afresh, as the model of `init` may have seen its test cases."""
        pairs: Pairs = []
        for number, fold in enumerate(folds, 1):
            print(f"\n== Fold {number} of {len(folds)} ==")
            gc.collect()  # the last run's trainer is a cycle of references, and holds its networks
            folder = self.run.fold(number, len(folds))
            config = self.config | {"output_dir": folder, "init": None, "report": False}
            replace(self, config=config, survey=fold).complete(folds=[])
            pairs += with_predictions(fold.cohort.test, folder / "test" / "predictions")
        results.score(pairs, CROSS_VALIDATION)
        if ranks.rank() == 0:
            self.run.update_record(folds=len(folds))
