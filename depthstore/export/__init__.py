"""Writing an instrument's books and trades for a backtester. Each tool has a module with a function `write`."""
