"""Requests to a cluster: addresses, retries and bulk writes."""
