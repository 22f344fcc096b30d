"""A retriever's loss, and the module that only its first stage uses."""
