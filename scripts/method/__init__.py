"""The method as tensor functions and small objects. Nothing here imports an engine or reads a file."""
