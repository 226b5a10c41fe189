"""What every model shares: losses, intervals and storage. Splits in time are `feature_store.training.splits`."""
