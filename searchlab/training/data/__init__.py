"""Training data: examples and token stores, and the samplers that make batches of them."""
