"""What is known of a market: the schemas of its tables, its names, its timeline and the verdicts on its days."""
