"""Formats that hold many records. Each reader yields them with their places."""
