"""An index that searchlab did not make, which is only read."""
