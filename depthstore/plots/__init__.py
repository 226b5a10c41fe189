"""Pictures of an order book: the depth heatmap over time, and the ladder at an instant."""
