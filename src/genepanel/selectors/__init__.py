"""Ways to choose genes: a problem goes in, ranked genes come out."""
