"""Feature and label definitions."""
