"""Training and prediction: the trainer, its schedule and handlers, and the run folder."""
