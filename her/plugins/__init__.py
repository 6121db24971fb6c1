"""The one way to change the algorithm: the `Plugin` class, and the built-in plugins."""
