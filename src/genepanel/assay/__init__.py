"""The one model of the assay: what a platform does to counts, and what counts then say about cells and probes."""
