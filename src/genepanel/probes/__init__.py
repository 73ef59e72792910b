"""From genes to oligos: transcripts, then sites, then one module for each chemistry."""
