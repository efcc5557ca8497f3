"""Ways in for other programs: the algorithm for Auto3DSeg."""
