# The same recipe on the labels alone: the first stage takes the whole budget.
method: supervised
self_training: false
