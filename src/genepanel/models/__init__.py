"""The networks and decoders that selectors and scores share."""
