# Any MONAI network can be the network_def. `strides` tells the plan what the patch must divide by.
network_def:
  _target_: SegResNet
  spatial_dims: 3
  in_channels: "@channels"
  out_channels: $@label_scheme.channels
  init_filters: 16
  norm: batch
  dropout_prob: 0.1
strides: [[2, 2, 2], [2, 2, 2], [2, 2, 2]]
