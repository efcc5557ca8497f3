"""The table of all flat settings. Those for reading data are in `reading`, and the plan's are in `planned`."""

from typing import Any

from .planned import PLAN
from .reading import READING
from .setting import EVALUATE, PREDICT, TRAIN, Section, Setting
from .values import COUNT, INDEX, POSITIVE, SHARE, choice, flag, list_of, number, overlay_names, path

_RATIO = number(0, 1, above=True)

PATHS = Section(
    "Paths",
    [
        Setting(
            "dataset_dir",
            path,
            None,
            "Names the scans. It is the command's DATA or IMAGES.",
            jobs=TRAIN + PREDICT + EVALUATE,
            housekeeping=True,
        ),
        Setting(
            "output_dir",
            path,
            None,
            "Names the folder to write to. It is the command's `--out`.",
            jobs=TRAIN + PREDICT + EVALUATE,
            housekeeping=True,
        ),
        Setting(
            "bundle_root",
            path,
            ".",
            "Names the model. It is the command's MODEL.",
            jobs=TRAIN + PREDICT + EVALUATE,
            housekeeping=True,
        ),
        Setting("predictions_dir", path, None, "Names the label maps to score.", jobs=EVALUATE),
        Setting("labels_dir", path, None, "Names the references to score them against.", jobs=EVALUATE),
    ],
    "The `dcpseg` command takes these as its own arguments. Python and `python -m monai.bundle run` use these names.",
)

RUNNING = Section(
    "Running",
    [
        Setting("init", path, None, "Starts from [an earlier model](improving.md#starting-from-a-model)."),
        Setting("seed", number(0, 2**32 - 1, whole=True), 0, "Decides every random draw."),
        Setting(
            "device",
            str,
            "auto",
            "Says where to compute, such as `cpu` or `cuda`. `auto` takes a CUDA GPU if there is one, else an Apple "
            "GPU that has the 3D operations, else the CPU.",
            jobs=TRAIN + PREDICT,
            housekeeping=True,
        ),
        Setting(
            "precision",
            choice("auto", "float32", "bfloat16", "float16"),
            "auto",
            "Sets the number format. `auto` takes `bfloat16` where the hardware has it, `float16` with loss scaling "
            "on older GPUs, and `float32` elsewhere.",
            jobs=TRAIN + PREDICT,
        ),
        Setting(
            "distributed",
            flag,
            False,
            "Trains in [several processes](runs.md#several-gpus-or-machines), under torchrun.",
        ),
    ],
)

METHOD = Section(
    "The method",
    [
        Setting(
            "method", choice(*overlay_names("methods")), "dcp", "Chooses the [training method](comparing.md#methods)."
        ),
        Setting(
            "preset", choice(*overlay_names("presets")), None, "Follows a [published protocol](presets.md#presets)."
        ),
        Setting(
            "variant",
            list_of(choice(*overlay_names("variants"))),
            [],
            "Applies [changes to the method](presets.md#the-papers-tables).",
        ),
        Setting(
            "self_training",
            flag,
            True,
            "Learns from the unlabelled scans too. With false, it trains on the labels alone, as `--method "
            "supervised` does.",
        ),
        Setting(
            "learning_rate", POSITIVE, 0.008, "Sets the highest learning rate. Self-training reaches 0.6 times this."
        ),
        Setting("alpha", number(0), 0.5, "Weighs pseudo-labelled voxels in the loss, where labelled ones weigh 1."),
        Setting("ema_decay", SHARE, 0.99, "Says how much of its own weights a teacher keeps at each update."),
        Setting(
            "sse_threshold",
            SHARE,
            None,
            "Sets how far the teachers must disagree for a sample to count as hard. By default it follows the running "
            "median of their disagreement.",
        ),
        Setting("box_ratio", _RATIO, "2/3", "Sets the side of the second paste's box, as a share of the patch."),
        Setting("small_box_ratio", _RATIO, "1/3", "Sets the side of the first paste's box, as a share of the patch."),
        Setting("paste_share", SHARE, 0.5, "Sets the share of steps in which crops are pasted into each other."),
        Setting("foreground_share", SHARE, "2/3", "Sets the share of steps whose crops are aimed at a structure."),
        Setting(
            "plausible_only",
            flag,
            True,
            "Learns only from pseudo-labels that have [plausible volumes](method.md#whole-scans).",
        ),
        Setting(
            "freeze_norms",
            SHARE,
            0.1,
            "Freezes batch norm's statistics after this share of the budget. With 1, they are never frozen.",
        ),
        Setting(
            "clip_intensity",
            flag,
            False,
            "Clips extreme intensities. By default they are only compressed, so that a bright lesion stays bright.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        Setting(
            "crop_blank",
            flag,
            True,
            "Leaves out a scan's blank border. That border holds only the scan's lowest value, and is predicted as "
            "background.",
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
            "Weighs overlapping sliding windows, as `gaussian` or `constant`.",
            jobs=TRAIN + PREDICT,
        ),
        Setting("window_batch", COUNT, 4, "Sets how many sliding windows are predicted at once.", jobs=PREDICT),
        Setting(
            "probabilities",
            flag,
            False,
            "Also writes each class's [probability map](predicting.md#probabilities-and-ensembles).",
            jobs=PREDICT,
        ),
        Setting(
            "uncertainty",
            flag,
            False,
            "Also writes a [map of uncertainty](predicting.md#probabilities-and-ensembles).",
            jobs=PREDICT,
        ),
        Setting("other_models", list_of(path), [], "Adds further models, to make an ensemble.", jobs=PREDICT),
        Setting(
            "keep_largest",
            flag,
            True,
            "Removes [stray pieces](classes.md#stray-pieces) from predictions. `one_piece` and `sure_pieces` say "
            "which.",
            jobs=TRAIN + PREDICT,
        ),
        Setting(
            "units",
            choice("mm", "voxels"),
            "mm",
            "Gives the distances HD95 and ASD in `mm` or in `voxels`.",
            jobs=TRAIN + EVALUATE,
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
            "Crops each scan to the box around its non-zero voxels.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        Setting(
            "crop_to_label",
            list_of(INDEX, 3),
            None,
            "Crops each scan to the box around its label, with this margin. It applies to hidden and held-out labels "
            "too.",
            jobs=TRAIN + PREDICT,
        ),
        Setting(
            "slice_size",
            list_of(COUNT, 2),
            None,
            "Resizes each slice to this many pixels.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
        Setting(
            "trust_hdf5",
            flag,
            False,
            "Takes HDF5 scans as already cropped and normalised. Their values must lie within ±100.",
            jobs=TRAIN + PREDICT,
            inherited=True,
        ),
    ],
    "The [presets](presets.md) set these.",
)

UPKEEP = Section(
    "Housekeeping",
    [
        Setting(
            "folds",
            number(2, whole=True),
            None,
            "Estimates the accuracy by [cross-validation](trust.md#accuracy-without-a-test-set) in this many folds.",
            housekeeping=True,
        ),
        Setting(
            "report", flag, True, "Writes [report.html](trust.md#the-report) when training ends.", housekeeping=True
        ),
        Setting(
            "cache_dir",
            path,
            None,
            "Keeps [the cache](runs.md#the-cache) in this folder, in place of `RUN/cache`.",
            housekeeping=True,
        ),
        Setting(
            "pretraining_dir",
            path,
            None,
            "Lets runs with an identical first stage share it, through this folder.",
            housekeeping=True,
        ),
        Setting("checkpoint_seconds", number(0), 60, "Sets the time between checkpoints.", housekeeping=True),
        Setting("log_interval", COUNT, 20, "Sets the number of steps between log entries.", housekeeping=True),
        Setting(
            "log_pseudo_dice",
            flag,
            False,
            "[Logs the Dice](runs.md#logged-scalars) of pseudo-labels against hidden labels.",
            housekeeping=True,
        ),
    ],
    "These may change when a run is resumed, and so may `folds`, `device` and the paths.",
)

SECTIONS = (READING, PREDICTION, RUNNING, UPKEEP, PLAN, METHOD, PROTOCOLS, PATHS)  # researchers' settings come late
# What most users change. The settings page and `--help` show these first, and not in their own sections.
COMMON = ("minutes", "classes", "folds", "init", "series", "structures", "format", "keep_largest", "device")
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
