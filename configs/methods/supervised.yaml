# The same recipe on the labels alone: the first stage takes the whole budget.
pretrain_share: 1
