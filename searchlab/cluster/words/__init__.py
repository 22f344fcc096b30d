"""Our terms on a cluster: how they are written, counted and scored."""
