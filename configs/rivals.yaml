# Joins any method that refers to `recipe`: the parts of the default that the rivals share with it.
recipe:
  _target_: scripts.method.rivals.base.Recipe
  network: "@network"
  hardware: "@hardware"
  labeled: "@labeled_stream"
  unlabeled: "@unlabeled_stream"
  paste: "@pretrain_mixer"
  perturb: "@perturb"
  loss: "@segmentation_loss"
  mistakes: "@mistakes"
pseudo_labels: "@crop_labels" # tells the plan that nothing fills in partly drawn scans
