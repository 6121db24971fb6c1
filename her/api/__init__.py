"""What Python calls. The commands are thin callers of the same functions."""
