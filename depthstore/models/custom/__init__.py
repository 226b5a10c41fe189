"""The user's own models: `@model`, its monthly folds, its predictions and its scores."""
