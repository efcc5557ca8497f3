# Left atrium (LA 2018), as published. Raw scans are cropped around their labels, hidden ones included.
preset: la
iterations: 17000
pretrain_share: $2000/17000
batch_size: 4
sse_threshold: 0.01
+network_def: {head_dropout: 0.5, head_gain: 1.0, background_logit: 0.0}
patch_size: [112, 112, 80]
strides: [[2, 2, 2], [2, 2, 2], [2, 2, 2], [2, 2, 2]]
spacing: native
intensity: zscore
crop_to_label: [15, 15, 8]
trust_hdf5: true
mirror_axes: [0, 1]
turn_plane: [0, 1]
window_stride: [18, 18, 4]
units: voxels
