# Pancreas-CT, as published. Raw scans are cropped around their labels, hidden ones included.
preset: pancreas
iterations: 15500
pretrain_share: $3000/15500
batch_size: 4
sse_threshold: 0.001
+network_def: {norm: instance, dropout: 0.0, head_gain: 1.0, background_logit: 0.0}
patch_size: [96, 96, 96]
strides: [[2, 2, 2], [2, 2, 2], [2, 2, 2], [2, 2, 2]]
spacing: [1, 1, 1]
intensity: range
windows: [[-125, 275]]
crop_to_label: [25, 25, 25]
trust_hdf5: true
mirror_axes: []
turn_plane: []
window_stride: [16, 16, 4]
keep_largest: false
units: mm # the published voxels are 1 mm
