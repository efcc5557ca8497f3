# No pre-training: teachers and student start from random weights.
pretrain_share: 0
