"""The one way to change the algorithm: the `Plugin` class, and the code that calls its hooks."""
