"""The benchmark. run.py starts it."""
