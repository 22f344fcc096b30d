"""The inverted index: postings, statistics and scoring kernels."""
