# Uncertainty-rectified pyramid consistency: the decoder's scales must agree.
method: urpc
method_def:
  _target_: scripts.method.rivals.urpc.URPC
  recipe: "@recipe"
