"""The views that are declared, and the versions that a lake holds."""
