# CauSSL: MC-Net+'s decoders, with kernels that are kept independent.
method: caussl
method_def:
  _target_: scripts.method.rivals.caussl.CauSSL
  recipe: "@recipe"
  spares: ["%network_def", "%network_def"]
