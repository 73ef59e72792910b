"""From a panel in theory to one that can be ordered: constraints, rounds and codebooks."""
