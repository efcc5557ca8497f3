# the values in the labels
classes: {class 1: 1, class 2: 2}

# organs: one piece, in the same place in every label; 0 is all classes together
one_piece: [1, 2]

# organs in several pieces, and other structures in one: further pieces stay if the model is sure of them
sure_pieces: []

# in every scan
channels: 1

# endings of a scan's files, if it has several
channel_suffixes: {}

# not CT: each scan is z-scored on its own
intensity: [robust]

# for CT, the range around the labelled structures that keeps its contrast
windows: [null]

# changes of contrast wide enough to reach from the labelled scans to 9 in 10 of all
gamma: 0.4

# scans are turned to the nearest right-anterior-superior axes
geometry: world

# the median, for files that store none
assumed_spacing: [1.0, 1.25, 1.5]

# channels at the first level: a small budget is better spent on more and larger steps
width: 16

# volumes are segmented whole, not slice by slice
spatial_dims: 3

# the axis with the thickest or fewest slices
slice_axis: 2

# labelled crops per step, and as many unlabelled: 4 only once the patch can grow no more
batch_size: 4

# the scans' median
spacing: [1.0, 1.25, 1.5]

# as given
strides:
- [2, 2, 2]

# the target and its surroundings, within the scans and the budget
patch_size: [16, 20, 12]

# channels: more would cost the optimiser too large a share of a step
max_width: 128

# axis 0: classes 1 and 2 lie side by side; axis 1: classes 1 and 2 lie side by side; axis 2: mirrored scans look unlike the cohort
mirror_axes: []

# quarter turns need two safe mirrors, a square patch, and turned scans that look like the cohort
turn_plane: []

# as given
iterations: 120

# of the budget, on the labels alone, to give the teachers a fair start
pretrain_share: 0.5

# in one pass, if the network takes any size and no window_stride is given
whole_scans: true

# in prediction: as dense as is quick, from half a patch to an eighth
window_stride: [2, 2, 1]
