"""Replay: each worker's buffer, and hindsight relabelling at sampling time."""
