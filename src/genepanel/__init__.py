"""Design gene panels for FISH from a single-cell or microarray reference."""

__version__ = "0.1.0"
