"""The losses and helper modules of retriever training."""
