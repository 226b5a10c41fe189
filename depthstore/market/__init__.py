"""What is known of a market: the schemas of its tables, its venue, its timeline and the verdicts on its days."""
