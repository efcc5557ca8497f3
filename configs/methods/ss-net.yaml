# SS-Net: adversarial noise, and prototypes that separate the classes.
method: ss-net
method_def:
  _target_: scripts.method.rivals.ss_net.SSNet
  recipe: "@recipe"
