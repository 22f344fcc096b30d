"""What `train KIND` does, one kind to a file."""
