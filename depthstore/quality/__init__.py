"""Great Expectations suites on the market tables and on views, their Data Docs, and each view's monthly profile."""
