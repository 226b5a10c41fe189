"""An order-book data platform with a point-in-time feature store."""
