"""Users' files to documents, queries and judgments."""
