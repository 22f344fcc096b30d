"""The model suite: plain torch modules and their weight loaders."""
