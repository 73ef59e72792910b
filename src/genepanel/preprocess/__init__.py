"""From raw values to what selectors see: fitted on training cells, applied to any."""
