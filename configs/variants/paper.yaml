# The papers' optimisation and sampling in place of the fitted recipe. Every preset includes it.
learning_rate: 0.01
optimizer:
  _target_: torch.optim.SGD
  params: $@method_def.students.parameters()
  lr: "@learning_rate"
  momentum: 0.9
  weight_decay: 0.0001
  fused: true
pretrain_rate: {_target_: scripts.training.schedule.Stepped, peak: "@learning_rate"}
rate: "@pretrain_rate"
freeze_norms: 1
segmentation_loss: {_target_: scripts.method.loss.DiceCrossEntropy, labels: "@label_scheme"}
pseudo_labels: "@crop_labels"
labeled_stream::sampler::_target_: scripts.pipeline.sample.LabeledSampler
mistakes: null
pretrain_mixer::both_ways: false
teachers::train_mode: true
perturb::strength: 0
warp::probability: 0
pseudo_warp:
  _target_: scripts.pipeline.augment.Warp
  patch_size: "@patch_size"
  spacing: native
  probability: 0
  device: $@hardware.device
width: 16
max_width: 256
depths: [1, 2, 3]
network_def::dropout: 0.5
clip_intensity: true
crop_blank: false
whole_scans: false
foreground_share: 0
one_piece: all
usual_places: []
paste_share: 1
blending: constant
