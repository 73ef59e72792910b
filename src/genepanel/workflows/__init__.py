"""What each command does, from a path or an AnnData to a result."""
