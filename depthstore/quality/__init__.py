"""Great Expectations suites on the market tables, and the leakage audit."""
