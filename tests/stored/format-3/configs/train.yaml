bundle_root: /study
dataset_dir: /study/data/datalist.json
output_dir: /study/run
splits_dir: null
labeled: null
method: dcp
preset: null
variant: []
init: null
seed: 0
device: cpu
precision: float32
distributed: false
plan: {_target_: scripts.bundle.plan}
minutes: null
iterations: 120
pretrain_share: 0.5
pretrain_iterations: null
classes: {class 1: 1, class 2: 2}
one_piece: [1, 2]
sure_pieces: []
channels: 1
channel_suffixes: {}
intensity: [robust]
windows: [null]
gamma: 0.4
geometry: world
assumed_spacing: [1.0, 1.25, 1.5]
spacing: [1.0, 1.25, 1.5]
spatial_dims: 3
slice_axis: 2
patch_size: [16, 20, 12]
strides:
- [2, 2, 2]
width: 16
max_width: 128
whole_scans: true
window_stride: [2, 2, 1]
batch_size: 4
validations: null
mirror_axes: []
turn_plane: []
defaults: {_target_: scripts.bundle.defaults}
self_training: true
learning_rate: 0.01
alpha: 0.5
ema_decay: 0.99
sse_threshold: null
box_ratio: 0.6666666666666666
small_box_ratio: 0.3333333333333333
foreground_share: 0.6666666666666666
plausible_only: true
freeze_norms: 0.1
clip_intensity: false
crop_blank: true
use_channels: null
merge_classes: false
crop_to_nonzero: false
crop_to_label: null
slice_size: null
trust_hdf5: false
blending: gaussian
keep_largest: true
units: mm
folds: null
report: false
cache_dir: null
pretraining_dir: null
checkpoint_seconds: 0.0
log_interval: 20
log_pseudo_dice: false
hardware: {_target_: scripts.hardware.find_hardware, device: '@device', precision: '@precision'}
label_scheme: {_target_: scripts.labels.scheme.LabelScheme, classes: '@classes', merged: '@merge_classes'}
network_def:
  _target_: scripts.networks.VNet
  spatial_dims: '@spatial_dims'
  in_channels: '@channels'
  out_channels: $@label_scheme.channels
  strides: '@strides'
  width: 8
  max_width: '@max_width'
  dropout: 0.2
  head_dropout: 0.0
  head_gain: 4.0
  background_logit: 3.0
  depths: [1]
network: $@hardware.prepare(@network_def, @spatial_dims)
preprocessing: {_target_: scripts.pipeline.preprocess.Preprocessor, labels: '@label_scheme', channels: '@channels',
  geometry: '@geometry', assumed_spacing: '@assumed_spacing', spacing: '@spacing', intensity: '@intensity',
  windows: '@windows', slice_axis: '@slice_axis', slice_size: '@slice_size', use_channels: '@use_channels',
  crop_to_nonzero: '@crop_to_nonzero', crop_to_label: '@crop_to_label', trust_hdf5: '@trust_hdf5', clip_intensity: '@clip_intensity',
  crop_blank: '@crop_blank'}
cropping: {_target_: scripts.pipeline.sample.Cropping, patch_size: '@patch_size', slice_axis: '@slice_axis',
  batch_size: '@batch_size', foreground_share: '@foreground_share'}
reorient: {_target_: scripts.pipeline.augment.Reorient, mirror_axes: '@mirror_axes', turn_plane: '@turn_plane'}
warp: {_target_: scripts.pipeline.augment.Warp, patch_size: '@patch_size', spacing: '@spacing', device: $@hardware.device}
pseudo_warp: '@warp'
perturb: {_target_: scripts.pipeline.augment.Perturb, strength: 1.3, gamma: '@gamma', intensity: '@intensity'}
labeled_stream:
  _target_: scripts.pipeline.stream.Stream
  sampler: {_target_: scripts.pipeline.aligned.AlignedSampler, dataset: '@train::dataset', cropping: '@cropping'}
  reorient: '@reorient'
  warp: '@warp'
  device: $@hardware.device
unlabeled_stream:
  _target_: scripts.pipeline.stream.Stream
  sampler: {_target_: scripts.pipeline.sample.UnlabeledSampler, dataset: '@train::unlabeled_dataset',
    cropping: '@cropping', labeled: '@labeled_stream::sampler', one_piece: $@label_scheme.indices(@one_piece)}
  reorient: '@reorient'
  warp: null
  device: $@hardware.device
bank_stream:
  _target_: scripts.pipeline.stream.Stream
  sampler: {_target_: scripts.pipeline.bank.Bank, dataset: '@train::unlabeled_dataset', cropping: '@cropping',
    labeled: '@train::dataset'}
  reorient: '@reorient'
  warp: '@pseudo_warp'
  device: $@hardware.device
scan_inferer: {_target_: scripts.pipeline.sliding_windows.quick_inferer, labels: '@label_scheme', patch_size: '@patch_size',
  slice_axis: '@slice_axis', network_strides: $@strides if @whole_scans else None}
mistakes: {_target_: scripts.method.mistakes.MistakeFinder, sampler: '@labeled_stream::sampler', inferer: '@scan_inferer',
  forward: $@hardware.forward}
schedule: {_target_: scripts.training.schedule.Schedule, seed: '@seed', iterations: '@iterations', minutes: '@minutes',
  pretrain_share: '@pretrain_share', pretrain_iterations: '@pretrain_iterations'}
optimizer: {_target_: scripts.training.optimizer.Muon, network: $@method_def.students, lr: '@learning_rate',
  weight_decay: 0.05, momentum: 0.9, max_norm: 1.0, dtype: $@hardware.dtype}
mask: {_target_: scripts.method.masks.Box, ratio: '@box_ratio'}
segmentation_loss: {_target_: scripts.method.loss.LogDiceCrossEntropy, labels: '@label_scheme'}
pretrain_mixer: {_target_: scripts.method.mixers.CopyPaste, mask: '@mask', both_ways: true}
pretrain_rate: {_target_: scripts.training.schedule.Cosine, peak: '@learning_rate'}
teachers: {_target_: scripts.method.teachers.Teachers, student: '@network', forward: $@hardware.forward,
  labels: '@label_scheme', count: 2, decay: '@ema_decay', train_mode: false}
ensemble: {_target_: scripts.method.ensembles.StagedSelective}
labeler: {_target_: scripts.method.labeler.PseudoLabeler, teachers: '@teachers', ensemble: '@ensemble',
  threshold: '@sse_threshold', one_piece: $@label_scheme.indices(@one_piece)}
pseudo_labels: {_target_: scripts.method.whole_scans.LabelWholeScans, labeler: '@labeler', stream: '@bank_stream',
  labeled: '@labeled_stream::sampler', inferer: '@scan_inferer', one_piece: $@label_scheme.indices(@one_piece),
  sure_pieces: $@label_scheme.indices(@sure_pieces), plausible_only: '@plausible_only'}
crop_labels: {_target_: scripts.method.pseudo_labels.LabelEachCrop, labeler: '@labeler', unlabeled: '@unlabeled_stream',
  warp: '@pseudo_warp'}
paths: {_target_: scripts.method.paths.RandomPath, seed: '@seed'}
mixer:
  _target_: scripts.method.mixers.DoubleCopyPaste
  first: {_target_: scripts.method.masks.Box, ratio: '@small_box_ratio'}
  second: '@mask'
loss: {_target_: scripts.method.loss.MaskedLoss, segmentation: '@segmentation_loss', alpha: '@alpha'}
rate: {_target_: scripts.training.schedule.Cosine, peak: $0.6 * @learning_rate}
method_def: {_target_: scripts.method.dcp.DCP, network: '@network', labeled: '@labeled_stream', perturb: '@perturb',
  pretrain_mixer: '@pretrain_mixer', pretrain_loss: '@segmentation_loss', pseudo_labels: '@pseudo_labels',
  paths: '@paths', mixer: '@mixer', loss: '@loss', mistakes: '@mistakes'}
train:
  preprocessing: '@preprocessing'
  dataset: {_target_: scripts.pipeline.cache.CachedVolumes, data: $@plan.labeled_cases, transform: '@train::preprocessing',
    cache_dir: $@plan.cache_dir}
  unlabeled_dataset: {_target_: scripts.pipeline.cache.CachedVolumes, data: $@plan.unlabeled_cases, transform: '@train::preprocessing',
    cache_dir: $@plan.cache_dir, crop_guides: $@plan.hidden_cases}
  inferer: {_target_: SimpleInferer}
  handlers:
  - _target_: scripts.training.validation.Validator
    _disabled_: $not @validations
    dataset: {_target_: scripts.pipeline.cache.CachedVolumes, data: $@plan.validation_cases, transform: '@train::preprocessing',
      cache_dir: $@plan.cache_dir}
    checks: '@validations'
    patch_size: '@patch_size'
    slice_axis: '@slice_axis'
    one_piece: $@label_scheme.indices(@one_piece if @keep_largest else [])
    sure_pieces: $@label_scheme.indices(@sure_pieces if @keep_largest else [])
    network_strides: $@strides if @whole_scans else None
  - {_target_: scripts.training.checkpoints.Checkpointer, path: $@plan.checkpoint_file, seconds: '@checkpoint_seconds',
    pretrained: $@plan.pretrained_file, initial: $@plan.initial_file, other_classes: $@plan.other_classes}
  - {_target_: scripts.training.handlers.PseudoLabelDice, _disabled_: $not @log_pseudo_dice, unlabeled: '@unlabeled_stream',
    labeler: '@labeler', hidden: $@plan.hidden_cases, interval: $5 * @log_interval}
  - {_target_: scripts.training.handlers.Monitor, log_dir: $@plan.log_dir, interval: '@log_interval'}
  - {_target_: scripts.training.snapshots.Snapshots, log_dir: $@plan.log_dir, slice_axis: '@slice_axis',
    spacing: '@spacing'}
  - {_target_: scripts.training.handlers.ProgressBar}
  trainer: {_target_: scripts.training.trainer.MethodTrainer, hardware: '@hardware', max_epochs: 1, schedule: '@schedule',
    method: '@method_def', inferer: '@train::inferer', optimizer: '@optimizer', pretrain_rate: '@pretrain_rate',
    rate: '@rate', freeze_norms: '@freeze_norms', train_handlers: '@train::handlers'}
run:
- {_target_: scripts.bundle.run, job: train}
series: []
structures: []
derivatives: null
ignore: null
drawn_on: auto
missing_classes: ask
label_grid: world
nifti_form: auto
accept: []
