"""A run: its figures, its folder, and what later commands may reuse of it."""
