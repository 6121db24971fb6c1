"""Observations and actions as flat vectors."""
