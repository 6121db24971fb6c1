"""Studies: many runs from one file, and a report that compares them."""
