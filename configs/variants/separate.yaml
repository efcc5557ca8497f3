# The path's teacher labels alone.
ensemble: {_target_: scripts.method.ensembles.PathTeacher}
