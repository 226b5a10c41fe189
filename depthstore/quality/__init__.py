"""Great Expectations suites on the market tables."""
