"""An index on an OpenSearch cluster, behind the same contract as a local one."""
