"""One file for each job that changes or measures an index."""
