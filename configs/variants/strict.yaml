# SSE's strict rule for every sample.
ensemble: {_target_: scripts.method.ensembles.FixedRule, loose: false}
