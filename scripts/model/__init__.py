"""A stored model: its run folder, its weights, and what earlier releases stored."""
