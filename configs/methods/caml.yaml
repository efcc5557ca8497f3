# Correlation-aware mutual learning: a second network attends across the batch.
method: caml
method_def:
  _target_: scripts.method.rivals.caml.CAML
  recipe: "@recipe"
  spare: "%network_def"
