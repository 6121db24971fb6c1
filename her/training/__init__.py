"""The algorithm on one rank. Start with cycle.py. Nothing here touches a file."""
