# The loss is weighted by M in place of Mask.
mixer::flag_first: false
