# the values in the labels
classes: {class 1: 1, class 2: 2}

# one piece in every label that has them, and in two at least; 0 is all classes together
one_piece: [1, 2]

# in every scan
channels: 1

# endings of a scan's files, if it has several
channel_suffixes: {}

# not CT: each scan is clipped and z-scored on its own
intensity: [robust]

# for CT, the labelled structures' range and half as much either side
windows: [null]

# scans are turned to the nearest right-anterior-superior axes
geometry: world

# the median, for files that store none
assumed_spacing: [1.0, 1.25, 1.5]

# volumes are segmented whole, not slice by slice
spatial_dims: 3

# the axis with the thickest or fewest slices
slice_axis: 2

# the scans' median
spacing: [1.0, 1.25, 1.5]

# as given
strides:
- [2, 2, 2]

# the target and its surroundings, within the scans and the budget
patch_size: [16, 20, 12]

# channels: more would cost the optimiser too large a share of a step
max_width: 128

# labelled crops per step, and as many unlabelled: the patch takes up the budget
batch_size: 4

# axis 0: classes 1 and 2 lie side by side; axis 1: classes 1 and 2 lie side by side; axis 2: mirrored scans look unlike the cohort
mirror_axes: []

# quarter turns need two safe mirrors, a square patch, and turned scans that look like the cohort
turn_plane: []

# as given
iterations: 120

# of the budget, on the labels alone, to give the teachers a fair start
pretrain_share: 0.2

# in prediction: as dense as is quick, from half a patch to an eighth
window_stride: [2, 2, 1]
