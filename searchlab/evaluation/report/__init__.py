"""A comparison as one HTML page, with its style, script and charts inside it."""
