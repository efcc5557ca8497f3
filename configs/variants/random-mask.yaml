# Many small boxes in place of the one large box.
mask: {_target_: scripts.method.masks.ScatteredBoxes, ratio: "@box_ratio"}
