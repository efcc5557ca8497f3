# What configs of earlier formats said, and what they say now. migrations.py applies this to stored configs and to
# users' overlays and flags. It must never follow a shipped default, as a stored run keeps the parts it began with.

# The start of a `_target_`. The first match wins.
targets:
  scripts.engine.trainer.DCPTrainer: scripts.training.trainer.MethodTrainer
  scripts.inference.windows.Windows: scripts.pipeline.sliding_windows.SlidingWindows
  scripts.data.augment: scripts.pipeline.augment
  scripts.data.cache: scripts.pipeline.cache
  scripts.data.preprocess: scripts.pipeline.preprocess
  scripts.data.sample: scripts.pipeline.sample
  scripts.data.stream: scripts.pipeline.stream
  scripts.engine.checkpoints: scripts.training.checkpoints
  scripts.engine.handlers: scripts.training.handlers
  scripts.engine.optimizer: scripts.training.optimizer
  scripts.engine.schedule: scripts.training.schedule
  scripts.engine.snapshots: scripts.training.snapshots
  scripts.engine.validation: scripts.training.validation

# Parts of `$` expressions.
expressions:
  "@hardware.adopt(": "@hardware.prepare("
  "@preprocessing.indices(": "@label_scheme.indices("
  "@preprocessor.indices(": "@label_scheme.indices("

# Arguments that a class now needs, and those that it no longer takes.
added_arguments:
  scripts.inference.model.Postprocessor: {labels: "@label_scheme"}
  scripts.pipeline.sliding_windows.SlidingWindows: {labels: "@label_scheme"}
  scripts.method.loss.DiceCrossEntropy: {labels: "@label_scheme"}
  scripts.method.teachers.Teachers: {labels: "@label_scheme"}
  scripts.pipeline.preprocess.Preprocessor: {labels: "@label_scheme"}
  scripts.training.handlers.PseudoLabelDice: {labeler: "@labeler"}
  scripts.method.mistakes.MistakeFinder: {hardware: "@hardware"}
  scripts.method.whole_scans.LabelWholeScans: {hardware: "@hardware"}
dropped_arguments:
  scripts.method.mistakes.MistakeFinder: [forward]
  scripts.inference.model.Postprocessor: [classes]
  scripts.pipeline.preprocess.Preprocessor: [classes, merge_classes]

# Arguments of `train::trainer`, and the ids that took them over.
trainer_arguments:
  network: method_def::network
  labeled: method_def::labeled
  perturb: method_def::perturb
  pretrain_mixer: method_def::pretrain_mixer
  pretrain_loss: method_def::pretrain_loss
  paths: method_def::paths
  mixer: method_def::mixer
  loss_function: method_def::loss
  labeler: pseudo_labels::labeler
  unlabeled: pseudo_labels::unlabeled
  pseudo_warp: pseudo_labels::warp

# The ids that take those arguments.
trainer_parts:
  method_def: {_target_: scripts.method.dcp.DCP, pseudo_labels: "@pseudo_labels"}
  pseudo_labels: {_target_: scripts.method.pseudo_labels.LabelEachCrop}

# Ids that every stored config needs.
new_ids:
  label_scheme: {_target_: scripts.labels.scheme.LabelScheme, classes: "@classes", merged: "@merge_classes"}
  clip_intensity: true
  crop_blank: false
  oblique_axis: none

# Format 1 predicted with other objects. These are format 2's, which give the same label maps.
format_1_inference:
  device: $'cuda' if torch.cuda.is_available() else 'cpu'
  inferer:
    _target_: scripts.inference.windows.Windows
    patch_size: "@patch_size"
    stride: "@window_stride"
    slice_axis: "@slice_axis"
    batch: "@window_batch"
    mode: "@blending"
  postprocessor:
    _target_: scripts.inference.model.Postprocessor
    one_piece: $@preprocessor.indices(@one_piece if @keep_largest else [])
  model:
    _target_: scripts.inference.model.Model
    network: "@network_def"
    folder: "@bundle_root"
    hardware: "@hardware"
    preprocessor: "@preprocessor"
    inferer: "@inferer"
    postprocessor: "@postprocessor"
  segmenter: {_target_: scripts.inference.predictor.ensemble, model: "@model", others: "@other_models"}
  dataset: {_target_: scripts.inference.predictor.Scans, data: "@cases"}
  evaluator:
    _target_: scripts.inference.predictor.Predictor
    segmenter: "@segmenter"
    dataset: "@dataset"
    output_dir: "@output_dir"
    probabilities: "@probabilities"
    uncertainty: "@uncertainty"
  preprocessing:
    _target_: Compose
    transforms:
      - {_target_: scripts.inference.transforms.LoadImageFiled}
      - {_target_: scripts.inference.transforms.NetworkInputd, preprocessor: "@preprocessor"}
  postprocessing:
    _target_: Compose
    transforms:
      - {_target_: scripts.inference.transforms.LabelMapd, postprocessor: "@postprocessor"}
