"""The CPU time that her and its peers need to solve a task."""
