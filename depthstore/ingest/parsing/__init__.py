"""What readers share: a file's bytes, JSON lines and tables."""
