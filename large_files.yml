# Files that the model zoo downloads into the bundle. There are none.
large_files: []
