"""The settings that decide how a data set is found and read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class DataOptions:
    """Each field is the setting of the same name.

    Args:
        dataset_dir: a datalist, or a folder of scans.
        splits_dir: a folder of case lists, if they are not in `dataset_dir`.
        labeled: how many training labels to keep. The rest are hidden.
        use_channels: the channels to take from each scan, if not all.
        geometry: "stored" takes voxels in the order of their files, whatever the header says.
        merge_classes: whether all classes count as one.
    """

    dataset_dir: Path
    splits_dir: Path | None = None
    labeled: int | None = None
    use_channels: Sequence[int] | None = None
    geometry: str | None = None
    merge_classes: bool = False

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Take these settings from a config. One that it lacks keeps its default."""
        return cls(**{field.name: config[field.name] for field in fields(cls) if field.name in config})
