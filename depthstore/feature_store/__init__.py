"""The registry, versions, point-in-time reads, training sets and SQL."""
