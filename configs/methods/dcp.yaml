# Two teachers, double copy-paste and staged selective ensembling: train.yaml as it is.
method: dcp
