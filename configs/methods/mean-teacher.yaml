# Mean Teacher: one stage, in which the student is drawn to a noisy teacher's probabilities.
method: mean-teacher
pretrain_share: 0
rate: "@pretrain_rate"
pseudo_labels: "@crop_labels"
teachers::count: 1
teachers::warm_up: true
teachers::train_mode: true
teachers::noise: 0.1
mixer: {_target_: scripts.method.mixers.SideBySide}
loss: {_target_: scripts.method.loss.ConsistencyLoss, segmentation: "@segmentation_loss"}
ensemble: {_target_: scripts.method.ensembles.SoftTargets}
