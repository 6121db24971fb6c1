"""Files of episodes. `formats.py` reads any of them, and `episodes.py` fits one to a task."""
