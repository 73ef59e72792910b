"""Write files atomically, and so that they are safe to open."""
