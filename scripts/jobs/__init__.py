"""The jobs that users ask for. Each reads as a list of steps."""
