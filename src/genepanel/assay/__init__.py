"""What a platform does to counts, as the search, the scores and the forecast simulate it."""
