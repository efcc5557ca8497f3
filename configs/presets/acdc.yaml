# ACDC, as BCP published it: trained on slices, scored in 3D. No SSE threshold is published for it.
preset: acdc
iterations: 40000
pretrain_share: $10000/40000
batch_size: 12
network_def:
  _target_: scripts.networks.UNet
  spatial_dims: 2
  in_channels: "@channels"
  out_channels: $@label_scheme.channels
  act: leakyrelu
  dropout: [0.05, 0.1, 0.2, 0.3, 0.5]
  narrow: true
  head_kernel: 3
segmentation_loss::squared: true
segmentation_loss::pooled: true
teachers::average_buffers: true
spatial_dims: 2
slice_size: [256, 256]
patch_size: [256, 256]
strides: [[2, 2], [2, 2], [2, 2], [2, 2]]
spacing: native
intensity: range
trust_hdf5: true
mirror_axes: [0, 1]
turn_plane: [0, 1]
reorient::probability: 0.5
+warp: {probability: 0.25, degrees: 20, zoom: 0, elastic: 0}
unlabeled_stream::warp: "@warp"
keep_largest: false
units: voxels
