"""An index in PyTerrier's pipelines."""
