"""Reading users' files, and writing the run folder."""
