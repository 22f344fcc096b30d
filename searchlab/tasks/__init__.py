"""The models that predict: from text to their tokens, and from their logits to a result."""
