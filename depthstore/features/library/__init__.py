"""The built-in views. Every module here is loaded, and declares its views as a user's module does."""
