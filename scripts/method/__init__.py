"""The training methods, and the parts that they share. Nothing here imports an engine."""
