# One teacher, and always path A.
teachers::count: 1
paths: {_target_: scripts.method.paths.FixedPath, path: A}
