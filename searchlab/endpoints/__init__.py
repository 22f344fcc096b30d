"""Models behind an OpenAI-compatible endpoint: its address, and requests to it."""
