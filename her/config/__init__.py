"""The settings of a run, the presets, and config files."""
