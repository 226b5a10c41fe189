"""Planning and computing a view's partitions."""
