"""The assay model: how a platform changes counts, and what the counts show about cells and probes."""
