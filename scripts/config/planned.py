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
            "Sets how long to train. Checking, caching and scoring come on top. The default is the time of about "
            "8,000 steps, but at most 60 minutes.",
        ),
        _planned(
            "iterations",
            COUNT,
            "Sets how many steps to train, in place of `minutes`. The network and the patch are then those for an "
            "hour's training.",
        ),
        _planned(
            "pretrain_share",
            SHARE,
            "Sets the share of the budget that is spent on the labels alone. The plan takes the time of about 1,200 "
            "steps, but from a fifth to a half of the budget. With nothing to pseudo-label, it takes all.",
        ),
        _planned("pretrain_iterations", INDEX, "Sets the steps on the labels alone, in place of `pretrain_share`."),
        _planned(
            "classes",
            numbered_names(COUNT),
            "Names the [label values](classes.md), as in `{liver: 1}`. A value that you leave out becomes background.",
            jobs=TRAIN + PREDICT + EVALUATE,
        ),
        _planned(
            "one_piece",
            word_or("all", list_of(INDEX)),
            "Lists the label values that keep only one piece, or says `all`. It applies to pseudo-labels and "
            "predictions. The value 0 means all classes together, and is applied first. The plan lists the "
            "[organs](classes.md#stray-pieces).",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "sure_pieces",
            list_of(COUNT),
            "Lists the label values that keep every piece that the model is sure of. The largest piece always stays. "
            "Another stays if a quarter of it has a probability of 0.95, or the largest piece's median probability if "
            "that is lower. If you give `one_piece`, the plan lists none.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "usual_places",
            list_of(list_of(SHARE, 3)),
            "Says where each class's middle usually lies, as fractions of the scan. `one_piece` prefers a piece near "
            "that place. With `[]`, size alone decides.",
            jobs=TRAIN + PREDICT,
        ),
        _planned("channels", COUNT, "States how many channels each scan has.", jobs=TRAIN + PREDICT, inherited=True),
        _planned(
            "channel_suffixes",
            numbered_names(INDEX),
            "Gives the endings of the channels' files, as in `{_0000: 0, _0001: 1}`.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "intensity",
            list_of(choice("robust", "ct", "zscore", "nonzero", "range")),
            "Says how each channel is normalised. The plan takes `ct` if the data set says so, or if air or fat shows "
            "Hounsfield units. Otherwise it takes `robust`, which z-scores each scan within its 0.1 and 99.9 "
            "percentiles. Presets also use `zscore`, `nonzero` and `range`.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "windows",
            list_of(word_or(None, list_of(number(-(2**31)), 2))),
            "Gives each channel's intensity window, for `ct` and `range`. For CT, the plan reaches 200 HU to either "
            "side of the labelled structures' median.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "gamma",
            number(0),
            "Sets how strongly training varies the contrast. At 0.4, intensities are raised to powers from 0.6 to "
            "1.7. The plan takes from 0.4 to 1, so that a labelled scan can take on the contrast of 9 in 10 training "
            "scans. CT keeps its contrast.",
        ),
        _planned(
            "geometry",
            choice("world", "stored"),
            "Says how scans are oriented. `world` turns them to the nearest anatomical axes. `stored` takes the "
            "voxels as they come, and is planned if no training file has a geometry.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "oblique_axis",
            word_or("none", AXIS),
            "Names the anatomical axis that [oblique slices](formats.md#geometry) are taken to lie across: 0 for "
            "left to right, 1 for back to front, and 2 for feet to head. With `none`, each scan takes its nearest.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "assumed_spacing",
            list_of(POSITIVE, 3),
            "Gives a spacing to files that store none. The plan takes the cohort's median, or else estimates the "
            "slice thickness from the images.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "spacing",
            word_or("native", list_of(POSITIVE, 3)),
            "Sets the voxel size at which the network sees scans. The plan starts from the median, and makes it "
            "coarser until the target fits a patch, as long as every structure stays 3 voxels thick. It goes finer "
            "where the median would lose a thin structure. `native` does not resample.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "spatial_dims",
            number(2, 3, whole=True),
            "Trains on volumes with 3, and on slices with 2.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "slice_axis",
            AXIS,
            "Names the axis with the thickest or fewest slices.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "patch_size",
            list_of(COUNT, 2, 3),
            "Sets the size of a training crop, in voxels. The plan fits the target and its surroundings into it, as "
            "far as the budget and the median scan allow. A larger budget goes equally to larger steps and to more of "
            "them.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "strides",
            list_of(list_of(number(1, 2, whole=True), 2, 3)),
            "Lists how the network halves the patch at each level. The plan halves a thick axis last, and gives it "
            "flat kernels until then. An axis is thick from 3 times the finest spacing.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        _planned(
            "width",
            COUNT,
            "Sets the number of features at the network's first level. The plan takes 8 for a small budget, and 16 "
            "for a large one.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "depths",
            list_of(INDEX, 1, 2, 3, 4, 5, 6),
            "Sets the number of convolutions at each level of the network, from the finest. The last number serves "
            "all deeper levels. With 0 first, the finest level has only the network's first convolution. The plan "
            "takes 0, 1, 2 for a very small budget, such as ten minutes on one slow core, and otherwise 1, 2, 3.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "max_width",
            COUNT,
            "Limits the number of features at the deeper levels. The plan takes 8 times `width`, or 16 times for a "
            "patch of 400,000 voxels or more.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "whole_scans",
            flag,
            "Predicts a scan in one pass, and not patch by patch. A very large scan still takes several passes. If "
            "mirroring is safe, the result is averaged with that of the mirror image. The plan takes true for the "
            "default 3D network, unless you give `window_stride`, or the planned one is under half a patch and gives "
            "the median scan at least four windows. Such dense windows are more accurate.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "whole_in_training",
            flag,
            "Lets the teachers and the validation see a scan in one pass. The plan takes `whole_scans` if you give "
            "it. Otherwise it takes true for the default 3D network, unless you give `window_stride`.",
        ),
        _planned(
            "window_stride",
            list_of(COUNT, 2, 3),
            "Sets the distance between patches, where a scan is predicted patch by patch. The plan takes from an "
            "eighth to a half of the patch, and as little as keeps the median scan's windows within 8 million voxels.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "validations",
            INDEX,
            "Says how often the validation scans are scored, to choose the model. The plan takes 2 to 10 times in the "
            "run's second half, for about 2% of the budget. The end of the first stage is scored too. With 0, the "
            "last weights are the model.",
        ),
        _planned(
            "batch_size",
            even,
            "Sets the number of labelled crops in a step. It must be even, and there are as many unlabelled crops. "
            "The plan takes 2, or 4 if the budget affords four patches the size of the median scan or of 128³ voxels. "
            "A larger batch makes the planned patch smaller.",
        ),
        _planned(
            "mirror_axes",
            list_of(AXIS),
            "Lists the axes along which crops may be mirrored. The plan takes an axis if no two classes lie side by "
            "side along it, no class keeps to one side, and mirrored scans resemble the cohort. A class with left or "
            "right in its name rules out axis 0.",
            jobs=TRAIN + PREDICT,
        ),
        _planned(
            "turn_plane",
            list_of(AXIS, 0, 2),
            "Names the plane in which crops may take quarter turns. The plan takes two mirror axes, if the patch is "
            "square in them and turned scans resemble the cohort.",
        ),
    ],
    "dcpseg chooses these from the training scans, the hardware and the budget, and `dcpseg check` prints them with "
    "its reasons. If you give one, the rest are planned around it. Axes 0, 1 and 2 point right, anterior and superior. "
    "The hardware's speed is estimated and not timed, so a command always gives the same plan on one computer. With "
    "`--iterations`, every CPU gives the same plan.",
)
