"""Looking after a lake: status, check and repair."""
