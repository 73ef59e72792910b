"""What a platform does to counts: simulated for design and scores, and fitted on a measurement."""
