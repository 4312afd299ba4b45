"""Checks of settings, progress reports, and the process's quotas."""
