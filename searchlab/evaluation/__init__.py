"""Metrics, run files and comparison."""
