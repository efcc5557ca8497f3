# A slab in place of the large box.
mask: {_target_: scripts.method.masks.Slab, ratio: "@box_ratio"}
