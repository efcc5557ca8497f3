"""What comes of a run: scores, pictures and comparisons."""
