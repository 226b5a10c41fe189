"""Training sets: labels, splits and saving."""
