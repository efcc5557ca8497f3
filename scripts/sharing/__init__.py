"""A model for others: the exported bundle, and the algorithm for Auto3DSeg."""
