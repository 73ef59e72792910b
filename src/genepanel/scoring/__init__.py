"""From panels and folds to one table of scores."""
