"""Vectors in FAISS files: write, fetch rows, search."""
