"""The table of all flat settings. Those for reading data are in `reading`, and the plan's are in `planned`."""

from typing import Any

from .planned import PLAN
from .reading import READING
from .setting import EVALUATE, PREDICT, TRAIN, Section, Setting
from .values import COUNT, INDEX, POSITIVE, SHARE, choice, flag, list_of, number, overlay_names, path

_RATIO = number(0, 1, above=True)

JOB = Section(
    "The job",
    [
        Setting(
            "dataset_dir",
            path,
            None,
            "The command's DATA or IMAGES.",
            jobs=TRAIN + PREDICT + EVALUATE,
            housekeeping=True,
        ),
        Setting("output_dir", path, None, "The command's `--out`.", jobs=TRAIN + PREDICT + EVALUATE, housekeeping=True),
        Setting("bundle_root", path, ".", "The command's MODEL.", jobs=TRAIN + PREDICT + EVALUATE, housekeeping=True),
        Setting("predictions_dir", path, None, "The label maps to score.", jobs=EVALUATE),
        Setting("labels_dir", path, None, "The references to score them against.", jobs=EVALUATE),
        Setting("method", choice(*overlay_names("methods")), "dcp", "The [training method](comparing.md)."),
        Setting("preset", choice(*overlay_names("presets")), None, "The [published protocol](comparing.md) to follow."),
        Setting("variant", list_of(choice(*overlay_names("variants"))), [], "[Changes to the method](comparing.md)."),
        Setting("init", path, None, "A [model to start from](trust.md#starting-from-a-model)."),
        Setting("seed", number(0, 2**32 - 1, whole=True), 0, "Decides every random draw."),
        Setting(
            "device",
            str,
            "auto",
            "`auto` takes a CUDA GPU, else Apple's if it has the 3D operations, else the CPU.",
            jobs=TRAIN + PREDICT,
            housekeeping=True,
        ),
        Setting(
            "precision",
            choice("auto", "float32", "bfloat16", "float16"),
            "auto",
            "The number format. `auto` takes `bfloat16` where the hardware has it, `float16` with loss scaling on "
            "older GPUs, else `float32`.",
            jobs=TRAIN + PREDICT,
        ),
        Setting("distributed", flag, False, "[Train under torchrun](runs.md#several-gpus-or-machines)."),
    ],
)

METHOD = Section(
    "The method",
    [
        Setting("self_training", flag, True, "False trains on the labels alone, as `--method supervised` does."),
        Setting("learning_rate", POSITIVE, 0.008, "The peak learning rate. Self-training peaks at 0.6 of it."),
        Setting("alpha", number(0), 0.5, "The weight of the pseudo-labelled region in the loss."),
        Setting("ema_decay", SHARE, 0.99, "How much of itself a teacher keeps at each of its updates."),
        Setting(
            "sse_threshold",
            SHARE,
            None,
            "The teachers' disagreement above which a sample is hard. Null follows its running median.",
        ),
        Setting("box_ratio", _RATIO, "2/3", "The side of the second paste's box, as a share of the patch."),
        Setting("small_box_ratio", _RATIO, "1/3", "The side of the first paste's box."),
        Setting("paste_share", SHARE, 0.5, "The share of steps whose crops are pasted into each other."),
        Setting("foreground_share", SHARE, "2/3", "How often a crop is aimed at the foreground."),
        Setting(
            "plausible_only",
            flag,
            True,
            "Learn only from scans whose pseudo-labels have [plausible volumes](method.md#whole-scans).",
        ),
        Setting(
            "freeze_norms",
            SHARE,
            0.1,
            "The share of the budget after which batch norm keeps its statistics. 1 never freezes them.",
        ),
        Setting(
            "clip_intensity",
            flag,
            False,
            "Clip intensities at their limits. By default they go on rising slowly, so that a hot lesion stays hot.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        Setting(
            "crop_blank",
            flag,
            True,
            "Leave out a scan's border where it holds only the scan's lowest value. It is predicted as background.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
    ],
)

PREDICTION = Section(
    "Prediction and scoring",
    [
        Setting(
            "blending",
            choice("gaussian", "constant"),
            "gaussian",
            "How overlapping sliding windows are weighed: `gaussian` or `constant`.",
            jobs=TRAIN + PREDICT,
        ),
        Setting("window_batch", COUNT, 4, "Sliding windows per pass of the network.", jobs=PREDICT),
        Setting(
            "probabilities",
            flag,
            False,
            "Also write each class's [probability map](trust.md#confidence).",
            jobs=PREDICT,
        ),
        Setting("uncertainty", flag, False, "Also write the [uncertainty map](trust.md#confidence).", jobs=PREDICT),
        Setting("other_models", list_of(path), [], "The rest of an ensemble, after `bundle_root`.", jobs=PREDICT),
        Setting(
            "keep_largest", flag, True, "Apply `one_piece` and `sure_pieces` to predictions.", jobs=TRAIN + PREDICT
        ),
        Setting(
            "units", choice("mm", "voxels"), "mm", "The unit of HD95 and ASD: `mm` or `voxels`.", jobs=TRAIN + EVALUATE
        ),
    ],
)

PROTOCOLS = Section(
    "Published protocols",
    [
        Setting(
            "crop_to_nonzero",
            flag,
            False,
            "Crop to the box around the non-zero voxels.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        Setting(
            "crop_to_label",
            list_of(INDEX, 3),
            None,
            "Crop to the label's box with this margin. It applies to every scan that has a label, hidden or held out.",
            jobs=TRAIN + PREDICT,
        ),
        Setting(
            "slice_size", list_of(COUNT, 2), None, "Resize each slice to this.", jobs=TRAIN + PREDICT, inherited=True
        ),
        Setting(
            "trust_hdf5",
            flag,
            False,
            "Take HDF5 scans whose values lie within ±100 as already cropped and normalised.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
    ],
    "The presets set these.",
)

UPKEEP = Section(
    "Housekeeping",
    [
        Setting(
            "folds",
            number(2, whole=True),
            None,
            "Also [cross-validate](trust.md#accuracy-without-a-test-set), in this many folds.",
            housekeeping=True,
        ),
        Setting("report", flag, True, "End with [report.html](trust.md#the-report).", housekeeping=True),
        Setting(
            "cache_dir",
            path,
            None,
            "The folder for [the cache](runs.md#the-cache), in place of `RUN/cache`.",
            housekeeping=True,
        ),
        Setting(
            "pretraining_dir",
            path,
            None,
            "Where runs with an identical first stage share its result.",
            housekeeping=True,
        ),
        Setting("checkpoint_seconds", number(0), 60, "The time between checkpoints.", housekeeping=True),
        Setting("log_interval", COUNT, 20, "The steps between logged scalars.", housekeeping=True),
        Setting(
            "log_pseudo_dice",
            flag,
            False,
            "[Log the pseudo-labels' Dice](runs.md#logged-scalars) against hidden labels.",
            housekeeping=True,
        ),
    ],
    "These, the paths and the device may change when a run is resumed.",
)

SECTIONS = (JOB, READING, PLAN, METHOD, PREDICTION, PROTOCOLS, UPKEEP)
SETTINGS = {setting.name: setting for section in SECTIONS for setting in section.settings}
HOUSEKEEPING = {name for name, setting in SETTINGS.items() if setting.housekeeping}
INHERITED = [name for name, setting in SETTINGS.items() if setting.inherited]
# What `measure` takes for finding and reading its data. With a model, it also takes the settings of `predict`.
MEASURE_READS = (
    *("dataset_dir", "output_dir", "classes", "channel_suffixes"),
    *("series", "structures", "derivatives", "label_grid", "nifti_form"),
    *("ignore", "drawn_on", "missing_classes"),
)
# The settings of `predict` that bear on how any job segments a scan.
SEGMENTING = ("device", "precision", "one_piece", "keep_largest", "window_stride", "window_batch", "blending")
# What users of other programs may type for a setting.
OTHER_WORDS = {
    **dict.fromkeys(("epochs", "max_epochs", "num_epochs", "steps", "max_steps", "iters"), "iterations"),
    **dict.fromkeys(("time", "hours", "budget"), "minutes"),
    **dict.fromkeys(("gpu", "gpus", "cuda", "cpu"), "device"),
    **dict.fromkeys(("pretrained", "weights", "finetune"), "init"),
    **dict.fromkeys(("roi_size", "crop_size"), "patch_size"),
    **dict.fromkeys(("cv", "kfold"), "folds"),
    "lr": "learning_rate",
    "bs": "batch_size",
    "amp": "precision",
    "pixdim": "spacing",
    "labels": "classes",
}
NOT_WITH_A_MODEL = ("classes", "format", "probabilities", "uncertainty")


def defaults(job: str) -> dict[str, Any]:
    """The default of every setting that `job` takes. A planned one's is None."""
    return {name: setting.default for name, setting in SETTINGS.items() if job in setting.jobs}
