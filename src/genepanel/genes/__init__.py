"""Gene names, IDs and lists, and how they are matched."""
