"""From a panel in theory to one that can be ordered: constraints, backups, rounds and codebooks."""
