"""The further experiments of the two papers."""
