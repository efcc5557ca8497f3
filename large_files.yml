# Files that the model zoo downloads into the bundle. There are none: models/model.pt is small enough to commit.
large_files: []
