"""The trainer, its schedule and its handlers."""
