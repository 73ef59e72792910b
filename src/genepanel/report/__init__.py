"""One result object, and its forms for people and programs."""
