# CC-Net: three decoders with complementary skip connections must agree.
method: cc-net
method_def:
  _target_: scripts.method.rivals.cc_net.CCNet
  recipe: "@recipe"
  spares: ["%network_def", "%network_def"]
