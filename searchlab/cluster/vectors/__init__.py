"""Vectors that are stored with their documents on a cluster."""
