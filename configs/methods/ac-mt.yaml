# Ambiguity-consensus Mean Teacher: the same, only where the student is unsure.
method: ac-mt
pseudo_labels: "@crop_labels"
teachers::_target_: scripts.method.rivals.mean_teachers.DropoutTeachers
teachers::count: 1
teachers::warm_up: true
teachers::train_mode: true
teachers::noise: 0.1
mixer: {_target_: scripts.method.rivals.mean_teachers.PasteLabeled, paste: "@pretrain_mixer"}
loss: {_target_: scripts.method.rivals.ac_mt.AmbiguityLoss, segmentation: "@segmentation_loss"}
ensemble: {_target_: scripts.method.ensembles.SoftTargets}
