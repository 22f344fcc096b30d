"""From a model's name to its files, settings and fingerprint."""
