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
one_piece: $@plan.one_piece
channels: $@plan.channels
channel_suffixes: $@plan.channel_suffixes
intensity: $@plan.intensity
windows: $@plan.windows
gamma: $@plan.gamma
geometry: $@plan.geometry
assumed_spacing: $@plan.assumed_spacing
spacing: $@plan.spacing
spatial_dims: $@plan.spatial_dims
slice_axis: $@plan.slice_axis
patch_size: $@plan.patch_size
strides: $@plan.strides
max_width: $@plan.max_width
window_stride: $@plan.window_stride
batch_size: $@plan.batch_size
validations: $@plan.validations
mirror_axes: $@plan.mirror_axes
turn_plane: $@plan.turn_plane

# The method.
self_training: true
learning_rate: 0.005
alpha: 0.5
ema_decay: 0.99
sse_threshold: null # null follows the running median of the teachers' disagreement
box_ratio: $2/3
small_box_ratio: $1/3
foreground_share: $2/3

# Parts of the published protocols, which the presets switch on.
use_channels: null
merge_classes: false
crop_to_nonzero: false
crop_to_label: null
slice_size: null
trust_hdf5: false

# Prediction and scoring.
blending: gaussian
keep_largest: true
units: mm

# Housekeeping. These, the paths and the device may change when a run is resumed.
folds: null
report: true
cache_dir: null
pretraining_dir: null
checkpoint_seconds: 60
log_interval: 20
log_pseudo_dice: false

hardware: {_target_: scripts.hardware.find_hardware, device: "@device", precision: "@precision"}

network_def:
  _target_: scripts.networks.VNet
  spatial_dims: "@spatial_dims"
  in_channels: "@channels"
  out_channels: $len(@classes) + 1
  strides: "@strides"
  max_width: "@max_width"
  head_dropout: 0.0
  head_gain: 4.0
  background_logit: 3.0
network: $@hardware.adopt(@network_def, @spatial_dims)

preprocessing:
  _target_: scripts.pipeline.preprocess.Preprocessor
  classes: "@classes"
  channels: "@channels"
  geometry: "@geometry"
  assumed_spacing: "@assumed_spacing"
  spacing: "@spacing"
  intensity: "@intensity"
  windows: "@windows"
  slice_axis: "@slice_axis"
  slice_size: "@slice_size"
  use_channels: "@use_channels"
  merge_classes: "@merge_classes"
  crop_to_nonzero: "@crop_to_nonzero"
  crop_to_label: "@crop_to_label"
  trust_hdf5: "@trust_hdf5"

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
perturb: {_target_: scripts.pipeline.augment.Perturb, gamma: "@gamma"}
labeled_stream:
  _target_: scripts.pipeline.stream.Stream
  sampler: {_target_: scripts.pipeline.sample.LabeledSampler, dataset: "@train::dataset", cropping: "@cropping"}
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
    one_piece: $@preprocessing.indices(@one_piece)
  reorient: "@reorient"
  warp: null
  device: $@hardware.device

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
  network: "@network"
  lr: "@learning_rate"
  weight_decay: 0.05
  dtype: $@hardware.dtype
mask: {_target_: scripts.method.masks.Box, ratio: "@box_ratio"}
segmentation_loss: {_target_: scripts.method.loss.DiceCrossEntropy}

# Pre-training.
pretrain_mixer: {_target_: scripts.method.mixers.CopyPaste, mask: "@mask", both_ways: true}
pretrain_rate: {_target_: scripts.training.schedule.Cosine, peak: "@learning_rate"}

# Self-training.
teachers:
  _target_: scripts.method.teachers.Teachers
  student: "@network"
  forward: $@hardware.forward
  count: 2
  decay: "@ema_decay"
  train_mode: false
ensemble: {_target_: scripts.method.ensembles.StagedSelective}
labeler:
  _target_: scripts.method.labeler.PseudoLabeler
  teachers: "@teachers"
  ensemble: "@ensemble"
  threshold: "@sse_threshold"
  one_piece: $@preprocessing.indices(@one_piece)
paths: {_target_: scripts.method.paths.RandomPath, seed: "@seed"}
mixer:
  _target_: scripts.method.mixers.DoubleCopyPaste
  first: {_target_: scripts.method.masks.Box, ratio: "@small_box_ratio"}
  second: "@mask"
loss: {_target_: scripts.method.loss.MaskedLoss, segmentation: "@segmentation_loss", alpha: "@alpha"}
rate: "@pretrain_rate"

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
      one_piece: $@preprocessing.indices(@one_piece if @keep_largest else [])
    - _target_: scripts.training.checkpoints.Checkpointer
      path: $@plan.checkpoint_file
      seconds: "@checkpoint_seconds"
      pretrained: $@plan.pretrained_file
      initial: $@plan.initial_file
      other_classes: $@plan.other_classes
    - _target_: scripts.training.handlers.PseudoLabelDice
      _disabled_: $not @log_pseudo_dice
      unlabeled: "@unlabeled_stream"
      hidden: $@plan.hidden_cases
      interval: $5 * @log_interval
    - {_target_: scripts.training.handlers.Monitor, log_dir: $@plan.log_dir, interval: "@log_interval"}
    - _target_: scripts.training.snapshots.Snapshots
      log_dir: $@plan.log_dir
      slice_axis: "@slice_axis"
      spacing: "@spacing"
    - {_target_: scripts.training.handlers.ProgressBar}
  trainer:
    _target_: scripts.training.trainer.DCPTrainer
    hardware: "@hardware"
    max_epochs: 1 # the schedule is one epoch
    schedule: "@schedule"
    labeled: "@labeled_stream"
    unlabeled: "@unlabeled_stream"
    network: "@network"
    inferer: "@train::inferer"
    optimizer: "@optimizer"
    pretrain_mixer: "@pretrain_mixer"
    pretrain_loss: "@segmentation_loss"
    pretrain_rate: "@pretrain_rate"
    labeler: "@labeler"
    paths: "@paths"
    mixer: "@mixer"
    loss_function: "@loss"
    rate: "@rate"
    perturb: "@perturb"
    pseudo_warp: "@pseudo_warp"
    train_handlers: "@train::handlers"

run:
  - {_target_: scripts.bundle.run, job: train}
