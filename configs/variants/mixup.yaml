# Mixup in place of pasting: the teacher labels a blend of a labelled and an unlabelled crop.
ensemble: {_target_: scripts.method.ensembles.DecoupledMixup}
mixer: {_target_: scripts.method.mixers.SideBySide}
pseudo_labels: "@crop_labels"
