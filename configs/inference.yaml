# Prediction with the model in `bundle_root`, by default this bundle's. Training saves this file in the run
# with the model's own plan, network and preprocessor, and `run` takes them from there.
bundle_root: .
dataset_dir: null
output_dir: null
device: $'cuda' if torch.cuda.is_available() else 'cpu'
precision: auto
window_batch: 4
other_models: []
probabilities: false
uncertainty: false

# The model's plan.
classes: {anterior: 1, posterior: 2}
regions: null
one_piece: [0, 1, 2]
sure_pieces: []
usual_places: [[0.45, 0.7, 0.33], [0.4, 0.34, 0.54]]
channels: 1
channel_suffixes: {}
intensity: [robust]
windows: [null]
clip_intensity: false
crop_blank: true
geometry: world
oblique_axis: none
assumed_spacing: [1.0, 1.0, 1.0]
spacing: [1.0, 1.0, 1.0]
spatial_dims: 3
slice_axis: 0
patch_size: [24, 40, 32]
strides: [[2, 2, 2], [2, 2, 2], [1, 2, 2]]
width: 8
max_width: 64
depths: [1, 2, 3]
whole_scans: true
mirror_axes: []
window_stride: [3, 5, 4]
use_channels: null
merge_classes: false
crop_to_nonzero: false
crop_to_label: null
slice_size: null
trust_hdf5: false
blending: gaussian
keep_largest: true

cases: [] # supplied by `run`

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
  head_dropout: 0.0
  head_gain: 4.0
  background_logit: 3.0

preprocessor:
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

inferer:
  _target_: scripts.pipeline.sliding_windows.SlidingWindows
  labels: "@label_scheme"
  patch_size: "@patch_size"
  stride: "@window_stride"
  slice_axis: "@slice_axis"
  batch: "@window_batch"
  mode: "@blending"
  network_strides: $@strides if @whole_scans else None
  mirror_axes: $@mirror_axes if @whole_scans else []

postprocessor:
  _target_: scripts.inference.model.Postprocessor
  labels: "@label_scheme"
  one_piece: $@label_scheme.indices(@one_piece if @keep_largest else [])
  sure_pieces: $@label_scheme.indices(@sure_pieces if @keep_largest else [])
  usual_places: "@usual_places"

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

# The same steps as transforms, which MONAI Label and MONAI Deploy put around the inferer.
preprocessing:
  _target_: Compose
  transforms:
    - {_target_: scripts.inference.transforms.LoadImageFiled}
    - {_target_: scripts.inference.transforms.NetworkInputd, preprocessor: "@preprocessor"}
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: scripts.inference.transforms.LabelMapd, postprocessor: "@postprocessor"}

run:
  - {_target_: scripts.bundle.run, job: predict}
