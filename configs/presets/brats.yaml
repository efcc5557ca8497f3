# BraTS 2019, as published: the whole tumour, from the FLAIR channel.
preset: brats
iterations: 28000
pretrain_share: $8000/28000
batch_size: 4
sse_threshold: 0.01
network_def:
  _target_: scripts.networks.UNet
  spatial_dims: 3
  in_channels: "@channels"
  out_channels: $@label_scheme.channels
  norm: instance
  end_dropout: 0.3
  kaiming: true
patch_size: [96, 96, 96]
strides: [[2, 2, 2], [2, 2, 2], [2, 2, 2], [2, 2, 2]]
spacing: native
use_channels: [0] # flair sorts before t1, t1ce and t2
merge_classes: true
intensity: nonzero
crop_to_nonzero: true
trust_hdf5: true
mirror_axes: [0, 1]
turn_plane: [0, 1]
window_stride: [64, 64, 64]
keep_largest: false
units: voxels
