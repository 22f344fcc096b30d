"""The public Index, and the jobs that join the layers below."""
