"""What her finds out about a task by trying it: at start-up, and thoroughly in `her check`."""
