"""Metadata on a cluster: filters, sorting and facets."""
