"""From a config to its objects, through MONAI's parser."""

from typing import Any

from monai.bundle import ConfigParser

from ..errors import InputError, is_out_of_memory
from .layering import Config

_PACKAGE = __name__.removesuffix(".config.components")


class Components:
    """Builds config ids on demand, once each. `objects` are ids that the job supplies."""

    def __init__(self, config: Config, **objects: Any) -> None:
        self._parser = ConfigParser(_retarget(config) | objects)

    def __getitem__(self, name: str) -> Any:
        try:
            return self._parser.get_parsed_content(name)
        except Exception as error:
            if is_out_of_memory(error):
                raise MemoryError from error
            cause: BaseException = error
            while cause.__cause__ and not isinstance(cause, InputError):
                cause = cause.__cause__
            if isinstance(cause, InputError | OSError):
                raise cause from None
            what = str(error).splitlines()[0].partition(" with keywords")[0]
            raise InputError(f"the config is at fault. {what}: {cause}") from error


def _retarget(config: Any) -> Any:
    """Point `scripts.` at this package, wherever it is installed and whatever else is named `scripts`."""
    if isinstance(config, list):
        return [_retarget(item) for item in config]
    if not isinstance(config, dict):
        return config
    config = {key: _retarget(value) for key, value in config.items()}
    if str(config.get("_target_")).startswith("scripts."):
        config["_target_"] = _PACKAGE + config["_target_"].removeprefix("scripts")
    return config
