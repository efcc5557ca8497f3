bundle_root: .
dataset_dir: null
output_dir: null
device: auto
precision: auto
window_batch: 4
classes: {class 1: 1, class 2: 2}
one_piece: [1, 2]
channels: 1
channel_suffixes: {}
intensity: [robust]
windows: [null]
geometry: world
assumed_spacing: [1.0, 1.25, 1.5]
spacing: [1.0, 1.25, 1.5]
spatial_dims: 3
slice_axis: 2
patch_size: [16, 20, 12]
strides:
- [2, 2, 2]
window_stride: [8, 10, 6]
use_channels: null
merge_classes: false
crop_to_nonzero: false
crop_to_label: null
slice_size: null
trust_hdf5: false
blending: gaussian
keep_largest: true
cases: []
hardware: {_target_: scripts.hardware.find_hardware, device: '@device', precision: '@precision'}
network_def:
  _target_: scripts.networks.VNet
  spatial_dims: '@spatial_dims'
  in_channels: '@channels'
  out_channels: $len(@classes) + 1
  strides: '@strides'
  head_dropout: 0.0
  head_gain: 4.0
  background_logit: 3.0
  width: 8
  depths: [1]
preprocessing: {_target_: scripts.data.preprocess.Preprocessor, classes: '@classes', channels: '@channels',
  geometry: '@geometry', assumed_spacing: '@assumed_spacing', spacing: '@spacing', intensity: '@intensity',
  windows: '@windows', slice_axis: '@slice_axis', slice_size: '@slice_size', use_channels: '@use_channels',
  merge_classes: '@merge_classes', crop_to_nonzero: '@crop_to_nonzero', crop_to_label: '@crop_to_label',
  trust_hdf5: '@trust_hdf5'}
dataset: {_target_: scripts.engine.predictor.Scans, data: '@cases', transform: '@preprocessing'}
inferer: {_target_: SlidingWindowInferer, roi_size: '@patch_size', sw_batch_size: '@window_batch', sw_device: $@hardware.device,
  overlap: '$[max(0, 1 - (step + 0.5) / size) for step, size in zip(@window_stride, @patch_size)]', mode: '@blending'}
postprocessing: {_target_: scripts.engine.predictor.Postprocessor, classes: '@classes', one_piece: '$@preprocessing.indices(@one_piece
    if @keep_largest else [])'}
evaluator: {_target_: scripts.engine.predictor.Predictor, network: '@network_def', model_dir: '@bundle_root',
  hardware: '@hardware', dataset: '@dataset', inferer: '@inferer', postprocessing: '@postprocessing',
  patch_size: '@patch_size', slice_axis: '@slice_axis', output_dir: '@output_dir'}
run:
- {_target_: scripts.bundle.run, job: predict}
