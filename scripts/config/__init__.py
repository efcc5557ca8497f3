"""Settings: their declarations, their layers, and the objects that a config names."""
