# Files that the model zoo downloads into the bundle. There are none, as models/model.pt is committed.
# A submission to the zoo must list it here instead: see docs/sharing.md#the-monai-model-zoo.
large_files: []
