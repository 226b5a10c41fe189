"""Writing one instrument-day of each kind from the rows of its sources."""
