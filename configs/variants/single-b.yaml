# One teacher, and always path B.
teachers::count: 1
paths: {_target_: scripts.method.paths.FixedPath, path: B}
