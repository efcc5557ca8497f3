"""A plan in the making."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..io.volume import patch_axes

AS_GIVEN = "as given"


@dataclass
class Plan:
    """`settings` with the empty ones filled in. A value that was given is never changed."""

    settings: dict[str, Any]
    reasons: dict[str, str] = field(default_factory=dict)

    def choose(self, name: str, value: Any, reason: str) -> Any:
        if self.settings[name] is None:
            self.settings[name] = _plain(value) if isinstance(value, np.ndarray) else value
        else:
            reason = AS_GIVEN
        self.reasons[name] = reason
        return self.settings[name]

    def was_given(self, name: str) -> bool:
        return self.reasons[name] == AS_GIVEN

    @property
    def axes(self) -> list[int]:
        return patch_axes(self.settings["spatial_dims"], self.settings["slice_axis"])

    @property
    def values(self) -> dict[str, Any]:
        return {name: self.settings[name] for name in self.reasons}


def _plain(array: np.ndarray) -> list[Any]:
    return [float(f"{x:.4g}") if isinstance(x, float) else x for x in array.tolist()]
