"""The two studies: folds, models, scores and resampling."""
