"""A request to hits: snippets, passages, lists side by side, and answers."""
