"""Metrics, and tables of scores."""
