# MC-Net+: three decoders that upsample differently must agree.
method: mc-net-plus
method_def:
  _target_: scripts.method.rivals.mc_net_plus.MCNetPlus
  recipe: "@recipe"
  spares: ["%network_def", "%network_def"]
