"""A run from launch to exit: start-up, epochs, stopping and resources."""
