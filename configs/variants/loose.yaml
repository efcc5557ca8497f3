# SSE's loose rule for every sample.
ensemble: {_target_: scripts.method.ensembles.FixedRule, loose: true}
