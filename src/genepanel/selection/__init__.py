"""Choosing genes: constraints, the problem that a method is given, and its trials."""
