# GenericSSL: a denoising decoder and one with class weights teach the model's.
method: generic-ssl
method_def:
  _target_: scripts.method.rivals.generic_ssl.GenericSSL
  recipe: "@recipe"
  spares: ["%network_def", "%network_def"]
  rate: "@rate"
  peak_rate: $@rate.peak
