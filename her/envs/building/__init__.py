"""From the name of a task to an environment."""
