"""A file to a typed table, and back."""
