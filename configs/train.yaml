# Training. Override any id as `--id VALUE`; docs/settings.md describes the flat ones.
bundle_root: .
dataset_dir: null
output_dir: null
splits_dir: null
labeled: null
method: dcp
preset: null
variant: []
init: null
seed: 0
device: auto
precision: auto
distributed: false

# Planned from the scans, the hardware and the budget. Give any of them, and the rest follow.
plan: {_target_: scripts.bundle.plan}
minutes: $@plan.minutes
iterations: $@plan.iterations
pretrain_share: $@plan.pretrain_share
pretrain_iterations: $@plan.pretrain_iterations
classes: $@plan.classes
regions: $@plan.regions
one_piece: $@plan.one_piece
sure_pieces: $@plan.sure_pieces
usual_places: $@plan.usual_places
channels: $@plan.channels
channel_suffixes: $@plan.channel_suffixes
intensity: $@plan.intensity
windows: $@plan.windows
gamma: $@plan.gamma
geometry: $@plan.geometry
oblique_axis: $@plan.oblique_axis
assumed_spacing: $@plan.assumed_spacing
spacing: $@plan.spacing
spatial_dims: $@plan.spatial_dims
slice_axis: $@plan.slice_axis
patch_size: $@plan.patch_size
strides: $@plan.strides
width: $@plan.width
max_width: $@plan.max_width
depths: $@plan.depths
whole_scans: $@plan.whole_scans
whole_in_training: $@plan.whole_in_training
window_stride: $@plan.window_stride
batch_size: $@plan.batch_size
validations: $@plan.validations
mirror_axes: $@plan.mirror_axes
turn_plane: $@plan.turn_plane

# A preset or a method may set these. Their defaults are in scripts/config, and docs/settings.md shows them.
defaults: {_target_: scripts.bundle.defaults}

# The method.
self_training: $@defaults.self_training
learning_rate: $@defaults.learning_rate
alpha: $@defaults.alpha
ema_decay: $@defaults.ema_decay
sse_threshold: $@defaults.sse_threshold
box_ratio: $@defaults.box_ratio
small_box_ratio: $@defaults.small_box_ratio
paste_share: $@defaults.paste_share
foreground_share: $@defaults.foreground_share
plausible_only: $@defaults.plausible_only
freeze_norms: $@defaults.freeze_norms
clip_intensity: $@defaults.clip_intensity
crop_blank: $@defaults.crop_blank

# Parts of the published protocols.
use_channels: $@defaults.use_channels
merge_classes: $@defaults.merge_classes
crop_to_nonzero: $@defaults.crop_to_nonzero
crop_to_label: $@defaults.crop_to_label
slice_size: $@defaults.slice_size
trust_hdf5: $@defaults.trust_hdf5

# Prediction and scoring.
blending: $@defaults.blending
keep_largest: $@defaults.keep_largest
units: $@defaults.units

# Housekeeping. These, the paths and the device may change when a run is resumed.
folds: null
report: true
cache_dir: null
pretraining_dir: null
checkpoint_seconds: 60
log_interval: 20
log_pseudo_dice: false

hardware: {_target_: scripts.hardware.find_hardware, device: "@device", precision: "@precision"}
label_scheme:
  _target_: scripts.labels.scheme.LabelScheme
  classes: "@classes"
  merged: "@merge_classes"
  regions: "@regions"

network_def:
  _target_: scripts.networks.VNet
  spatial_dims: "@spatial_dims"
  in_channels: "@channels"
  out_channels: $@label_scheme.channels
  strides: "@strides"
  width: "@width"
  max_width: "@max_width"
  depths: "@depths"
  dropout: 0.2
  head_dropout: 0.0
  head_gain: 4.0
  background_logit: 3.0
network: $@hardware.prepare(@network_def, @spatial_dims)

preprocessing:
  _target_: scripts.pipeline.preprocess.Preprocessor
  labels: "@label_scheme"
  channels: "@channels"
  geometry: "@geometry"
  oblique_axis: "@oblique_axis"
  assumed_spacing: "@assumed_spacing"
  spacing: "@spacing"
  intensity: "@intensity"
  windows: "@windows"
  slice_axis: "@slice_axis"
  slice_size: "@slice_size"
  use_channels: "@use_channels"
  crop_to_nonzero: "@crop_to_nonzero"
  crop_to_label: "@crop_to_label"
  trust_hdf5: "@trust_hdf5"
  clip_intensity: "@clip_intensity"
  crop_blank: "@crop_blank"

# Crops and their augmentation.
cropping:
  _target_: scripts.pipeline.sample.Cropping
  patch_size: "@patch_size"
  slice_axis: "@slice_axis"
  batch_size: "@batch_size"
  foreground_share: "@foreground_share"
reorient: {_target_: scripts.pipeline.augment.Reorient, mirror_axes: "@mirror_axes", turn_plane: "@turn_plane"}
warp: {_target_: scripts.pipeline.augment.Warp, patch_size: "@patch_size", spacing: "@spacing", device: $@hardware.device}
pseudo_warp: "@warp" # after the teachers have labelled the crops
perturb: {_target_: scripts.pipeline.augment.Perturb, strength: 1.3, gamma: "@gamma", intensity: "@intensity"}
labeled_stream:
  _target_: scripts.pipeline.stream.Stream
  sampler: {_target_: scripts.pipeline.aligned.AlignedSampler, dataset: "@train::dataset", cropping: "@cropping"}
  reorient: "@reorient"
  warp: "@warp"
  device: $@hardware.device
unlabeled_stream:
  _target_: scripts.pipeline.stream.Stream
  sampler:
    _target_: scripts.pipeline.sample.UnlabeledSampler
    dataset: "@train::unlabeled_dataset"
    cropping: "@cropping"
    labeled: "@labeled_stream::sampler"
    one_piece: $@label_scheme.indices(@one_piece)
  reorient: "@reorient"
  warp: null
  device: $@hardware.device
bank_stream:
  _target_: scripts.pipeline.stream.Stream
  sampler:
    _target_: scripts.pipeline.bank.Bank
    dataset: "@train::unlabeled_dataset"
    cropping: "@cropping"
    labeled: "@train::dataset"
  reorient: "@reorient"
  warp: "@pseudo_warp"
  device: $@hardware.device

# Whole scans during training.
scan_inferer:
  _target_: scripts.pipeline.sliding_windows.quick_inferer
  labels: "@label_scheme"
  patch_size: "@patch_size"
  slice_axis: "@slice_axis"
  network_strides: $@strides if @whole_in_training else None
cached_places: $@labeled_stream::sampler.usual_places if @usual_places else {}
mistakes:
  _target_: scripts.method.mistakes.MistakeFinder
  sampler: "@labeled_stream::sampler"
  inferer: "@scan_inferer"
  hardware: "@hardware"

# Both stages.
schedule:
  _target_: scripts.training.schedule.Schedule
  seed: "@seed"
  iterations: "@iterations"
  minutes: "@minutes"
  pretrain_share: "@pretrain_share"
  pretrain_iterations: "@pretrain_iterations"
optimizer:
  _target_: scripts.training.optimizer.Muon
  network: $@method_def.students
  lr: "@learning_rate"
  weight_decay: 0.05
  momentum: 0.9
  max_norm: 1.0
  dtype: $@hardware.dtype
mask: {_target_: scripts.method.masks.Box, ratio: "@box_ratio"}
segmentation_loss: {_target_: scripts.method.loss.LogDiceCrossEntropy, labels: "@label_scheme"}

# Pre-training.
pretrain_mixer: {_target_: scripts.method.mixers.CopyPaste, mask: "@mask", both_ways: true, share: "@paste_share"}
pretrain_rate: {_target_: scripts.training.schedule.Cosine, peak: "@learning_rate"}

# Self-training.
teachers:
  _target_: scripts.method.teachers.Teachers
  student: "@network"
  forward: $@hardware.forward
  labels: "@label_scheme"
  count: 2
  decay: "@ema_decay"
  train_mode: false
ensemble: {_target_: scripts.method.ensembles.StagedSelective}
labeler:
  _target_: scripts.method.labeler.PseudoLabeler
  teachers: "@teachers"
  ensemble: "@ensemble"
  threshold: "@sse_threshold"
  one_piece: $@label_scheme.indices(@one_piece)
pseudo_labels:
  _target_: scripts.method.whole_scans.LabelWholeScans
  labeler: "@labeler"
  stream: "@bank_stream"
  labeled: "@labeled_stream::sampler"
  inferer: "@scan_inferer"
  hardware: "@hardware"
  one_piece: $@label_scheme.indices(@one_piece)
  sure_pieces: $@label_scheme.indices(@sure_pieces)
  places: "@cached_places"
  plausible_only: "@plausible_only"
  sure: 0.9
  interval: 8
crop_labels: # the paper's way, for `pseudo_labels`
  _target_: scripts.method.pseudo_labels.LabelEachCrop
  labeler: "@labeler"
  unlabeled: "@unlabeled_stream"
  warp: "@pseudo_warp"
paths: {_target_: scripts.method.paths.RandomPath, seed: "@seed"}
mixer:
  _target_: scripts.method.mixers.DoubleCopyPaste
  first: {_target_: scripts.method.masks.Box, ratio: "@small_box_ratio"}
  second: "@mask"
  share: "@paste_share"
loss: {_target_: scripts.method.loss.MaskedLoss, segmentation: "@segmentation_loss", alpha: "@alpha"}
rate: {_target_: scripts.training.schedule.Cosine, peak: $0.6 * @learning_rate}

# The method, which the trainer runs.
method_def:
  _target_: scripts.method.dcp.DCP
  network: "@network"
  labeled: "@labeled_stream"
  perturb: "@perturb"
  pretrain_mixer: "@pretrain_mixer"
  pretrain_loss: "@segmentation_loss"
  pseudo_labels: "@pseudo_labels"
  paths: "@paths"
  mixer: "@mixer"
  loss: "@loss"
  mistakes: "@mistakes"

train:
  preprocessing: "@preprocessing"
  dataset:
    _target_: scripts.pipeline.cache.CachedVolumes
    data: $@plan.labeled_cases
    transform: "@train::preprocessing"
    cache_dir: $@plan.cache_dir
  unlabeled_dataset:
    _target_: scripts.pipeline.cache.CachedVolumes
    data: $@plan.unlabeled_cases
    transform: "@train::preprocessing"
    cache_dir: $@plan.cache_dir
    crop_guides: $@plan.hidden_cases
  inferer: {_target_: SimpleInferer}
  handlers:
    - _target_: scripts.training.validation.Validator
      _disabled_: $not @validations
      dataset:
        _target_: scripts.pipeline.cache.CachedVolumes
        data: $@plan.validation_cases
        transform: "@train::preprocessing"
        cache_dir: $@plan.cache_dir
      checks: "@validations"
      patch_size: "@patch_size"
      slice_axis: "@slice_axis"
      one_piece: $@label_scheme.indices(@one_piece if @keep_largest else [])
      sure_pieces: $@label_scheme.indices(@sure_pieces if @keep_largest else [])
      network_strides: $@strides if @whole_in_training else None
      places: "@cached_places"
    - _target_: scripts.training.checkpoints.Checkpointer
      path: $@plan.checkpoint_file
      seconds: "@checkpoint_seconds"
      pretrained: $@plan.pretrained_file
      initial: $@plan.initial_file
      other_classes: $@plan.other_classes
    - _target_: scripts.training.handlers.PseudoLabelDice
      _disabled_: $not @log_pseudo_dice
      unlabeled: "@unlabeled_stream"
      labeler: "@labeler"
      hidden: $@plan.hidden_cases
      interval: $5 * @log_interval
    - {_target_: scripts.training.handlers.Monitor, log_dir: $@plan.log_dir, interval: "@log_interval"}
    - _target_: scripts.training.snapshots.Snapshots
      log_dir: $@plan.log_dir
      slice_axis: "@slice_axis"
      spacing: "@spacing"
    - {_target_: scripts.training.handlers.ProgressBar}
  trainer:
    _target_: scripts.training.trainer.MethodTrainer
    hardware: "@hardware"
    max_epochs: 1 # the schedule is one epoch
    schedule: "@schedule"
    method: "@method_def"
    inferer: "@train::inferer"
    optimizer: "@optimizer"
    pretrain_rate: "@pretrain_rate"
    rate: "@rate"
    freeze_norms: "@freeze_norms"
    train_handlers: "@train::handlers"

run:
  - {_target_: scripts.bundle.run, job: train}
