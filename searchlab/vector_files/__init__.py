"""The folder of vectors that `encode` writes: its manifest, its shards, and reading it back."""
