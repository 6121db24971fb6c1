"""Run folders: their settings, log, policies and checkpoint."""
