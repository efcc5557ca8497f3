"""Whether a command may go on with the run in a folder."""

from collections.abc import Iterator

from ..cohort.survey import Survey
from ..config.layering import Config, as_stored, lookup, stored_config
from ..errors import InputError
from .migrations import current_settings
from .run import CROSS_VALIDATION, EARLIER, PREVIEW, RunFolder
from .starting import contents

_OURS = (
    *("configs", "models", "logs", "cache", "test", "validation", "folds", CROSS_VALIDATION, PREVIEW, EARLIER),
    *("checkpoint.pt", "datalist.json", "report.html"),
)


def check_settings(run: RunFolder, given: Config, config: Config, may_extend: bool = False) -> None:
    """Refuse a folder with other people's files, or with a run that was begun with other settings.

    `given` is how `config` differs from the defaults. With `may_extend`, a larger budget is no other setting.
    """
    if run.record_file.exists():
        before = current_settings(run.record(), given)
        if run.begun:
            larger = larger_budget(run, config) if may_extend else None
            differences = (
                f"{name} was {before.get(name, 'not given')}, but is now {given.get(name, 'not given')}"
                for name in before | given
                if name != larger
                if before.get(name, ...) != given.get(name, ...) and not _has_same_value(run, name, config)
            )
            _refuse(run, differences)
    elif run.path.is_file() or any((run.path / name).exists() for name in _OURS):
        raise InputError(f"{run.path}: is not a run, and has files that one would overwrite. Choose a new folder.")


def larger_budget(run: RunFolder, config: Config) -> str | None:
    """The budget's name, if `config` has more of it than the run was begun with."""
    saved = stored_config(run.train_config)
    return next((name for name in ("minutes", "iterations") if 0 < (saved[name] or 0) < (config[name] or 0)), None)


def _has_same_value(run: RunFolder, name: str, config: Config) -> bool:
    """A repeated command has, even if the default that it was measured against has changed since."""
    saved = lookup(stored_config(run.train_config), name)
    return saved is not ... and as_stored(saved) == as_stored(lookup(config, name))


def check_cases(run: RunFolder, survey: Survey) -> None:
    def differences(use: str, before: list[list[str]], now: list[list[str]]) -> Iterator[str]:
        if [content for _, content in before] != [content for _, content in now]:
            old, new = ({entry[0]: entry[1] for entry in entries} for entries in (before, now))
            changed = [
                f"{name} ({'new' if name not in old else 'gone' if name not in new else 'changed'})"
                for name in old | new
                if old.get(name) != new.get(name)
            ]
            more = f" and {len(changed) - 5} more" if len(changed) > 5 else ""
            yield f"the {use} cases differ: {', '.join(changed[:5]) or 'in their order'}{more}"

    before = run.record()["cases"]
    _refuse(run, (text for use, now in contents(survey).items() for text in differences(use, before[use], now)))


def _refuse(run: RunFolder, differences: Iterator[str]) -> None:
    if found := list(differences):
        state = "a finished" if run.model.exists() else "an unfinished"
        raise InputError(
            f"{run.path} holds {state} run that differs from this one: {'; '.join(found)}. "
            "Repeat its settings and data, or choose a new folder."
        )
