"""Losses that several kinds share, and the modules that only training uses."""
