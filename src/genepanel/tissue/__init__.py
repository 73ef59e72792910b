"""What is done with measured tissue: typing its cells, and imputing its genes."""
