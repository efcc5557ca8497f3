# Bidirectional copy-paste: the second paste alone, and one teacher.
method: bcp
teachers::count: 1
ensemble: {_target_: scripts.method.ensembles.PathTeacher}
mixer::first: null
