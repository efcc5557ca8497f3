# AD-MT's conflict-combating module in place of SSE.
ensemble: {_target_: scripts.method.ensembles.ConflictCombating}
