"""Choosing, scoring and comparing panels on one reference."""
