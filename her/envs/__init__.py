"""Tasks: how they are built, what they promise, and the check that they keep it."""
