"""Point-in-time reads, from Python and from SQL."""
