"""One module for each method, and the parts that several of them share."""
