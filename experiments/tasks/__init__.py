"""Tasks of the studies and the guides."""
