"""Changes to our index on a cluster, under its lock and with its ledger."""
