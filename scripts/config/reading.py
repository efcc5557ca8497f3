"""The settings that govern how a data set is found and read."""

from .setting import PREDICT, TRAIN, Section, Setting
from .values import COUNT, INDEX, flag, list_of, path

READING = Section(
    "Reading the data",
    [
        Setting("splits_dir", path, None, "The folder with the [case lists](data.md#layouts).", housekeeping=True),
        Setting("labeled", COUNT, None, "How many training labels to keep. The rest are hidden."),
        Setting("use_channels", list_of(INDEX), None, "The channels to keep.", jobs=TRAIN + PREDICT, inherited=True),
        Setting(
            "merge_classes", flag, False, "Every label value but 0 is one class.", jobs=TRAIN + PREDICT, inherited=True
        ),
    ],
)
