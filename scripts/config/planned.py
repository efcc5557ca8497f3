"""The settings that the plan chooses. `planning` has the rules."""

from typing import Any

from .setting import EVALUATE, PREDICT, TRAIN, Section, Setting
from .values import (
    AXIS,
    COUNT,
    INDEX,
    POSITIVE,
    SHARE,
    Convert,
    choice,
    even,
    flag,
    list_of,
    number,
    numbered_names,
    word_or,
)


def _planned(name: str, type: Convert, help: str, **traits: Any) -> Setting:
    return Setting(name, type, None, help, planned=True, **traits)


PLAN = Section(
    "The plan",
    [
        _planned(
            "minutes",
            POSITIVE,
            "The budget of both stages together. Checking, caching and scoring come on top. The default is the time "
            "of about 8,000 steps, at most 60 minutes.",
        ),
        _planned("iterations", COUNT, "The budget in steps, in place of `minutes`."),
        _planned(
            "pretrain_share",
            SHARE,
            "The first stage's part of the budget. It is the time of about 1,200 steps, from a fifth to a half; or all "
            "of it, if there are no unlabelled scans.",
        ),
        _planned("pretrain_iterations", INDEX, "The first stage's steps, in place of `pretrain_share`."),
        _planned(
            "classes",
            numbered_names(COUNT),
            "Names and label values, as in `{liver: 1}`. A value left out becomes background. "
            "Named segments are matched to these names.",
            jobs=TRAIN + PREDICT + EVALUATE,
        ),
        _planned(
            "one_piece",
            word_or("all", list_of(INDEX)),
            "The label values (or `all`) of which only the largest piece is kept. This holds for pseudo-labels and "
            "predictions; 0 is all classes together, and goes first. The plan takes organs: classes that every "
            "label has, in one piece and in the same place. That takes four labels of one class, three of two "
            "classes, or two of three.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "sure_pieces",
            list_of(COUNT),
            "The label values that keep their largest piece and every other that the model is sure of. A piece is sure "
            "if a quarter of it has a probability of 0.95, or is as sure as the largest. The plan takes organs that "
            "have several pieces, and other classes that are one piece in two labels or more, such as lesions. With "
            "`one_piece` given, it takes none.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "usual_places",
            list_of(list_of(SHARE, 3)),
            "For each class, its middle in the labels, as fractions of the scan. `one_piece` prefers a piece there to "
            "a look-alike elsewhere, unless that is up to ten times larger. With `[]`, size alone decides.",
            jobs=TRAIN + PREDICT,
        ),
        _planned("channels", COUNT, "The number of channels.", jobs=TRAIN + PREDICT, inherited=True),
        _planned(
            "channel_suffixes",
            numbered_names(INDEX),
            "The endings of the channels' files, as in `{_0000: 0, _0001: 1}`.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "intensity",
            list_of(choice("robust", "ct", "zscore", "nonzero", "range")),
            "How each channel is normalised. It is `ct` if the data set says so, or if air or fat shows Hounsfield "
            "units. Otherwise it is `robust`: each scan is z-scored within its 0.1 and 99.9 percentiles. Presets also "
            "use `zscore`, `nonzero` and `range`.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "windows",
            list_of(word_or(None, list_of(number(-(2**31)), 2))),
            "Each channel's intensity window, for `ct` and `range`. For CT, it reaches 200 HU either side of the "
            "labelled structures' median. Values outside it are compressed, unless `clip_intensity` is set.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "gamma",
            number(0),
            "The strength of contrast changes. At 0.4, the student's input is raised to powers from 0.6 to 1.7. The "
            "plan takes 0.4 to 1: enough to turn the contrast of a labelled scan into that of 9 in 10 training scans. "
            "CT keeps its contrast.",
        ),
        _planned(
            "geometry",
            choice("world", "stored"),
            "How scans are oriented. `world` turns them to the nearest anatomical axes. `stored`, if no training file "
            "has a geometry, takes every file's voxels as they come.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "assumed_spacing",
            list_of(POSITIVE, 3),
            "The spacing of files that store none. It is the cohort's median, or else an estimate of slice thickness "
            "from the images.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "spacing",
            word_or("native", list_of(POSITIVE, 3)),
            "The spacing at which the network sees scans. It is the median, made coarser until the target fits a "
            "patch that the budget affords, but never so that a structure is under 3 voxels thick. It is made finer "
            "along an axis where the median would lose a thin labelled structure. `native` does not resample.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "spatial_dims",
            number(2, 3, whole=True),
            "3 trains on volumes, and 2 on slices.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "slice_axis", AXIS, "The axis with the thickest or fewest slices.", jobs=TRAIN + PREDICT, inherited=True
        ),
        _planned(
            "patch_size",
            list_of(COUNT, 2, 3),
            "The size of a crop, in voxels. It holds the target with its surroundings (more of them the smaller it is "
            "in the scan), within the median scan. The budget is shared "
            "evenly between more steps and larger ones.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "strides",
            list_of(list_of(number(1, 2, whole=True), 2, 3)),
            "The network's steps down. Thick axes (3 times the finest spacing) are halved last, and have flat kernels "
            "until then.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "width",
            COUNT,
            "The network's channels at its first level. It is 8 for a small budget, and 16 for a large one.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "max_width",
            COUNT,
            "The network's most channels. It is 8 times `width`, or 16 times for a patch of 400,000 voxels or more.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "whole_scans",
            flag,
            "Whether the network sees a scan in one pass, and not patch by patch. A scan of over two million voxels "
            "takes several passes, and a prediction is averaged with that of the mirror image if one is safe. It is "
            "true for the default network, unless `window_stride` is given.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "window_stride",
            list_of(COUNT, 2, 3),
            "The step between patches in prediction, without `whole_scans`. It is the densest, from a half to an "
            "eighth of the patch, that covers the median scan with 8 million voxels of windows.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "validations",
            INDEX,
            "How often the validation list is scored in the run's second half. It is 2 to 10 times, in about 2% of "
            "the budget. The end of the first stage is scored too. 0 keeps the last weights.",
        ),
        _planned(
            "batch_size",
            even,
            "Labelled crops per step, and as many unlabelled. It is even: 2, or 4 once the budget affords that many "
            "patches as large as the median scan (or 128³). A larger batch leaves less for the patch.",
        ),
        _planned(
            "mirror_axes",
            list_of(AXIS),
            "The axes along which crops are mirrored. The plan takes those along which no two classes lie side by "
            "side, no class keeps to one side, and mirrored scans resemble the cohort. A class with left or right "
            "in its name rules out axis 0.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "turn_plane",
            list_of(AXIS, 0, 2),
            "The plane in which crops take quarter turns. The plan takes two mirror axes, if the patch is square in "
            "them and turned scans resemble the cohort too.",
        ),
    ],
    "These follow from the training scans, the hardware and the budget. Give any, and the rest follow it. `dcpseg "
    "check` prints them. Axes 0, 1 and 2 point right, anterior and superior. The hardware enters by a rule "
    "(device, threads, number format) and not by timing, so a command always gives the same plan on one machine. "
    "With `--iterations`, every CPU gives the same plan.",
)
