"""Writing files: whole or not at all, and safe to open."""
