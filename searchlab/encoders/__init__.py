"""Text to passages to vectors."""
