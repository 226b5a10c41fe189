"""The source files: finding them, reading one to its end, and the registry that remembers them."""
