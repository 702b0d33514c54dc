"""The stages in order, the cluster and the cache."""
