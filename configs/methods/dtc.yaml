# Dual-task consistency: a second head predicts level sets.
method: dtc
method_def:
  _target_: scripts.method.rivals.dtc.DTC
  recipe: "@recipe"
