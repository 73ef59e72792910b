"""From measured tissue to cell types and verdicts on probes, without any label of the tissue."""
