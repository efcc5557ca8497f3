# Uncertainty-aware Mean Teacher: the same, only where eight noisy predictions agree.
method: ua-mt
pretrain_share: 0
rate: "@pretrain_rate"
pseudo_labels: "@crop_labels"
teachers::count: 1
teachers::warm_up: true
teachers::train_mode: true
teachers::noise: 0.1
mixer: {_target_: scripts.method.mixers.SideBySide}
loss: {_target_: scripts.method.loss.ConsistencyLoss, segmentation: "@segmentation_loss"}
ensemble: {_target_: scripts.method.ensembles.CertainSoftTargets}
