"""The sample of cells, its folds, and preprocessing that is fitted on training cells alone."""
