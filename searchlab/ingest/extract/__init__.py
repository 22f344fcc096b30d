"""Formats in which a file is one document. Each reader gives its title and text."""
