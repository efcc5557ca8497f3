"""Volumes, with a reader and a writer for each format."""
